"""SimGrid's side of simgrid_check.py: flows as JSON in, their finish times out.

Each radio is a private link. Links have no latency and senders sleep for it, or SimGrid would weight shares by it.
"""

import json
import sys
import tempfile

import simgrid

OPTIONS = (
    "network/model:CM02",
    "network/crosstraffic:0",
    "network/TCP-gamma:0",
    "maxmin/precision:1e-12",
    "surf/precision:1e-12",
)


def build_platform_xml(capacities, flows):
    hosts = [f'<host id="{name}" speed="1f"/>' for name in ("server", *range(len(flows)))]
    bandwidths = dict(enumerate(capacities)) | {f"radio{index}": flow["radio"] for index, flow in enumerate(flows)}
    links = [f'<link id="{name}" bandwidth="{bandwidth!r}Bps" latency="0s"/>' for name, bandwidth in bandwidths.items()]
    hops = [
        "".join(f'<link_ctn id="{name}"/>' for name in (f"radio{index}", *flow["links"]))
        for index, flow in enumerate(flows)
    ]
    routes = [f'<route src="{index}" dst="server">{each}</route>' for index, each in enumerate(hops)]
    header = '<?xml version="1.0"?><!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">'
    body = "".join(hosts + links + routes)
    return f'{header}<platform version="4.1"><zone id="all" routing="Full">{body}</zone></platform>'


def main():
    request, end_times = json.load(sys.stdin), {}
    engine = simgrid.Engine(["flows", *(f"--cfg={option}" for option in OPTIONS)])
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
        print(build_platform_xml(**request), file=file, flush=True)
        engine.load_platform(file.name)

    def send_flow(index):
        flow = request["flows"][index]
        simgrid.this_actor.sleep_for(flow["latency"])
        simgrid.Comm.sendto(simgrid.Host.by_name(str(index)), simgrid.Host.by_name("server"), flow["bits"])
        end_times[index] = simgrid.Engine.clock

    for index in range(len(request["flows"])):
        simgrid.Actor.create(f"sender{index}", simgrid.Host.by_name(str(index)), send_flow, index)
    engine.run()
    print(json.dumps([end_times[index] for index in sorted(end_times)]))


if __name__ == "__main__":
    main()
