import eafl_des

HEADER = "client,round,activity,start,end,outcome\n"
THREE_CLIENTS = HEADER + (
    "a,1,train,0,4,\nb,1,train,0,6,\nc,1,train,0,10,\na,2,train,11,16,\nb,2,train,11,19,\nc,2,train,11,14,\n"
)
# A deadline of 7 s cut c in round 1 and b in round 2.
CUT_AT_SEVEN = HEADER + (
    "a,1,train,0,4,\nb,1,train,0,6,\nc,1,train,0,7,late\na,2,train,8,13,\nb,2,train,8,15,late\nc,2,train,8,11,\n"
)


def import_text(directory, text, overrides=None):
    (path := directory / "log.csv").write_text(text, encoding="utf-8")
    return eafl_des.import_timeline(path, overrides)


def get_total(run):
    return run.summary["total_time_s"]


def replay_total(run, overrides=None):
    return get_total(eafl_des.replay(run, overrides))
