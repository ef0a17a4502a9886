"""Plays the incident on real BIND servers (scratch container), keeping an independent model of the truth."""

import datetime as dt
import json
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import dns.message
import dns.query
import dns.tsig
import dns.update
import dns.zone

sys.dont_write_bytecode = True
sys.path.insert(0, "/task/solution")
import fixconf  # noqa: E402

E = "/task/environment/files"


def sh(c):
    subprocess.run(c, shell=True, check=True)


sh(
    f"cp {E}/bin/dnsctl /usr/local/bin; dnsctl stop; "
    f"rm -rf /etc/dns /var/lib/dns /var/log/dns /tmp/bk {E}/lib {E}/log; "
    f"cp -r {E}/etc /etc/dns; "
    "mkdir -p /var/lib/dns/ns1 /var/lib/dns/ns2 /var/log/dns/ns1 /var/log/dns/ns2"
)
S = {
    k: re.search('secret "(.*)"', Path(f"{E}/etc/keys/{k}.key").read_text())[1]
    for k in ("ipam", "deploy", "xfr-inside", "xfr-public")
}
rnd = random.Random(53)
F, R = "kestrel.example.", "20.10.in-addr.arpa."
T = {"inside": set(), "reverse": set(), "public": set()}


def fq(n):
    return n + "." + F


def ptr(ip):
    return ".".join(ip.split(".")[:1:-1]) + "." + R


ips = [f"10.20.{a}.{b}" for a in range(8, 20) for b in range(10, 250)]
rnd.shuffle(ips)
names = [f"{p}-{i:03}" for p in ("ws", "lt", "prn", "cam", "vm", "bld") for i in range(400)]
rnd.shuffle(names)
H = {}
for _ in range(700):
    n, ip = names.pop(), ips.pop()
    H[n] = ip
    T["inside"].add((fq(n), "A", ip))
    T["reverse"].add((ptr(ip), "PTR", fq(n)))
for z, o in (("inside", F), ("reverse", R), ("public", F)):
    T[z] |= {(o, "NS", fq("ns1")), (o, "NS", fq("ns2"))}
for i, n in enumerate(["ns1", "ns2", "www", "mail", "api", "shop", "status"]):
    T["inside"].add((fq(n), "A", f"10.20.1.{i + 1}"))
    T["public"].add((fq(n), "A", f"203.0.113.{i + 1}"))
for z in ("inside", "public"):
    T[z].add((F, "MX", "10 " + fq("mail")))
T["public"] |= {
    (fq("promo"), "A", "203.0.113.40"),
    (fq("vpn"), "A", "203.0.113.41"),
    (F, "TXT", '"v=spf1 mx -all"'),
}
P = {p: [ips.pop() for _ in range(3)] for p in ["ldap", "proxy", "ntp", "runners", "ingest", "k8s-api"]}
for p in P:
    T["inside"] |= {(fq(p), "A", i) for i in P[p]}
for z, o, f, s in (
    ("inside", F, "inside.kestrel.example.db", 2025041700),
    ("reverse", R, "inside.20.10.db", 2025040900),
    ("public", F, "public.kestrel.example.db", 2024110500),
):
    Path("/var/lib/dns/ns1/" + f).write_text(
        f"$TTL 300\n{o} SOA {fq('ns1')} {fq('hostmaster')} {s} 14400 3600 2419200 300\n"
        + "".join(" ".join(r) + "\n" for r in sorted(T[z]))
    )
clock = dt.datetime(2025, 6, 3, 8)
LOG = {f: [] for f in ("ns1/named.log", "ns1/update.log", "ns2/named.log")}
pos = dict.fromkeys(LOG, 0)


def drain():
    global clock
    for f in LOG:
        with open("/var/log/dns/" + f) as h:
            h.seek(pos[f])
            ls = h.readlines()
            pos[f] = h.tell()
        for line in ls:
            clock += dt.timedelta(milliseconds=1)
            if "127.0.0.9#" not in line:
                LOG[f].append(clock.isoformat(timespec="milliseconds") + line[23:])


def up(z, *ops, ok=True, key=None, absent=None):
    global clock
    clock += dt.timedelta(seconds=rnd.uniform(60, 900))
    k = key or ("deploy" if z == "public" else "ipam")
    u = dns.update.UpdateMessage(
        R if z == "reverse" else F, keyring=None if k == "none" else dns.tsig.Key(k, S[k])
    )
    if absent:
        u.absent(absent)
    for op, *a in ops:
        if op == "+":
            u.add(a[0], 300, a[1], a[2])
            if ok:
                T[z].add(tuple(a))
        else:
            u.delete(*a)
            if ok:
                T[z] -= {r for r in T[z] if list(r[: len(a)]) == a}
    r = dns.query.udp(
        u, "127.0.0.1", port=5301, source="127.10.4.31" if z == "public" else "127.53.0.20", timeout=5
    )
    assert (r.rcode() == 0) == ok, r
    time.sleep(0.01)
    drain()


def new():
    n, ip = names.pop(), ips.pop()
    H[n] = ip
    up("inside", ("+", fq(n), "A", ip))
    up("reverse", ("+", ptr(ip), "PTR", fq(n)))
    return n


def move(n):
    old, ip = H[n], ips.pop()
    H[n] = ip
    up("inside", ("-", fq(n), "A"), ("+", fq(n), "A", ip))
    up("reverse", ("-", ptr(old), "PTR"), ("+", ptr(ip), "PTR", fq(n)))
    return n


def retire(n):
    up("inside", ("-", fq(n)))
    up("reverse", ("-", ptr(H.pop(n)), "PTR"))


def tag(n):
    up(
        "inside",
        ("-", fq(n), "TXT"),
        (
            "+",
            fq(n),
            "TXT",
            f'"asset={rnd.randrange(10000, 99999)} owner={rnd.choice(["eng", "ops", "fin"])}"',
        ),
    )
    return n


def pick():
    return rnd.choice(sorted(H))


def mix(*jobs):
    items = [f for n, f in jobs for _ in range(n)]
    rnd.shuffle(items)
    for f in items:
        f()


def refresh():
    for a in (f"{F} IN inside", f"{R} IN inside", f"{F} IN public"):
        sh(f"dnsctl rndc ns2 refresh {a} >/dev/null")
    time.sleep(2)
    drain()


def web(n, ip):
    up("public", ("-", fq(n), "A"), ("+", fq(n), "A", ip))


fixconf.ns1()
sh("dnsctl start ns1 ns2")
time.sleep(2)
drain()
early = []
mix(
    (25, lambda: early.append(new())),
    (20, lambda: early.append(move(pick()))),
    (10, lambda: retire(pick())),
    (20, lambda: tag(pick())),
    (1, lambda: web("www", "203.0.113.20")),
    (1, lambda: web("shop", "203.0.113.21")),
)
refresh()
sh("dnsctl stop ns1; cp -a /var/lib/dns/ns1 /tmp/bk")
drain()
saved = {f: list(LOG[f]) for f in LOG if f.startswith("ns1")}
sh("dnsctl start ns1")
clock = dt.datetime(2025, 6, 6, 7)
# lost window
born, moved, tagged = [], [], []
for n in [n for n in dict.fromkeys(early) if n in H][:8]:
    rnd.choice([move, retire])(n)
mix(
    (30, lambda: born.append(new())),
    (25, lambda: moved.append(move(pick()))),
    (18, lambda: retire(pick())),
    (170, lambda: tagged.append(tag(pick()))),
    (
        6,
        lambda: up(
            "inside", ("+", fq("app-" + names.pop()[-3:] + rnd.choice("abcdef")), "CNAME", fq(pick()))
        ),
    ),
)
for p in P:
    up("inside", ("+", fq(p), "A", ips.pop()), ("-", fq(p), "A", P[p][0]))
up("inside", ("-", fq("api"), "A"), ("+", fq("api"), "A", "10.20.1.55"))
refresh()
assert clock < dt.datetime(2025, 6, 12)
sh(
    f"dnsctl stop ns1; rm -r /var/lib/dns/ns1; cp -a /tmp/bk /var/lib/dns/ns1; cp {E}/etc/ns1/named.conf /etc/dns/ns1/"
)
drain()
LOG.update(saved)
clock = dt.datetime(2025, 6, 12, 14, 20)
sh("dnsctl start ns1")
refresh()


def take(items):
    while True:
        n = items.pop(rnd.randrange(len(items)))
        if n in H:
            return n


def rejected():
    n = rnd.choice(["www", "mail", "ldap"])
    if rnd.random() < 0.5:
        up("inside", ("+", fq(n), "A", ips.pop()), ok=False, absent=fq(n))
    else:
        up("inside", ("-", fq(n)), ok=False, key="none")


pl = list(P)
mix(
    (20, new),
    (8, lambda: move(pick())),
    (6, lambda: retire(pick())),
    (6, lambda: retire(take(born))),
    (5, lambda: move(take(born))),
    (6, lambda: move(take(moved))),
    (3, lambda: retire(take(moved))),
    (4, lambda: retire(take(tagged))),
    (6, lambda: tag(take(tagged))),
    (6, rejected),
    (2, lambda: up("inside", ("+", fq(pl.pop()), "A", ips.pop()))),
    (2, lambda: (lambda p: up("inside", ("-", fq(p), "A", P[p][rnd.choice([1, 2])])))(pl.pop())),
    (
        1,
        lambda: (
            lambda p: up(
                "inside", ("-", fq(p), "A"), ("+", fq(p), "A", ips.pop()), ("+", fq(p), "A", ips.pop())
            )
        )(pl.pop()),
    ),
    (2, lambda: web("www", f"203.0.113.{rnd.randrange(60, 99)}")),
    (1, lambda: web("api", "203.0.113.105")),
    (1, lambda: web("careers", "203.0.113.106")),
    (1, lambda: up("public", ("-", fq("promo")))),
    (1, lambda: up("public", ("+", fq("status"), "A", "203.0.113.107"))),
)
refresh()
for _ in range(45):
    new()
refresh()
refresh()
ser = {}
for z, o, k in (("inside", F, "xfr-inside"), ("reverse", R, "xfr-inside"), ("public", F, "xfr-public")):
    for port in (5301, 5302):
        q = dns.message.make_query(o, "SOA")
        q.use_tsig(dns.tsig.Key(k, S[k]))
        ser[z] = dns.query.udp(q, "127.0.0.1", port=port, timeout=5).answer[0][0].serial
        print(z, port, ser[z])
sh(f"dnsctl stop; cp -r /var/lib/dns {E}/lib; mkdir -p {E}/log/ns1 {E}/log/ns2")
for f in LOG:
    Path(f"{E}/log/{f}").write_text("".join(LOG[f]))
Path("/task/tests/expected.json").write_text(
    json.dumps({"keys": S, "replica_serials": ser, "zones": {z: sorted(T[z]) for z in T}})
)
