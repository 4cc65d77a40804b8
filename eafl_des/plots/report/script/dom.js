// Users' text reaches the page only as text nodes and as Bokeh's plain-text labels.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Set an element's text, and hide it if that is empty. */
export function setMessage(id, text) {
  Object.assign(getElement(id), { textContent: text, hidden: !text });
}

/** Return the Bokeh model of this name in the document of `plot`, or null. */
export const findModel = (plot, name) => plot.document.get_model_by_name(name);

export const findPlot = (name) => Bokeh.documents.map((each) => each.get_model_by_name(name)).find(Boolean);

export function handleEvent(plot, name, callback) {
  plot.on_event(name, { execute: callback });
}
