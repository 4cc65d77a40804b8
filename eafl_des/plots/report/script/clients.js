// The client filter.

/**
 * Return the indices of the clients that `filter` selects, or null for all, and the terms that match nothing.
 * A term that is a client's id selects only that client. Any other term selects the ids that contain it.
 */
export function matchClients(filter, actors) {
  const exactIndex = actors.id.indexOf(filter);
  const terms = actors.isClient[exactIndex] ? [filter] : filter.split(",").map((term) => term.trim()).filter(Boolean);
  if (!terms.length) return { indices: null, unmatched: [] };
  const clients = [...actors.id.keys()].filter((index) => actors.isClient[index]);
  const matches = terms.map((term) => {
    const index = actors.id.indexOf(term);
    const part = term.toLowerCase();
    return actors.isClient[index] ? [index] : clients.filter((client) => actors.id[client].toLowerCase().includes(part));
  });
  return { indices: [...new Set(matches.flat())], unmatched: terms.filter((_, index) => !matches[index].length) };
}
