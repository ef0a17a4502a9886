import json
import subprocess
import time
from pathlib import Path

import dns.exception
import dns.message
import dns.name
import dns.query
import dns.rcode
import dns.rdatatype
import dns.tsig
import dns.update
import dns.xfr
import pytest

X = json.loads(Path(__file__).with_name("expected.json").read_text())
F, R = "kestrel.example.", "20.10.in-addr.arpa."
NS1, NS2, RES = 5301, 5302, 5300
ZONES = {
    "inside": (F, "xfr-inside", "ipam"),
    "reverse": (R, "xfr-inside", "ipam"),
    "public": (F, "xfr-public", "deploy"),
}
STAFF = ["127.10.0.7", "127.10.199.250", "127.10.204.1", "127.11.3.9", "127.11.201.4"]
GUEST = ["127.10.200.5", "127.10.201.77", "127.10.203.250"]
SERVERS = ["127.53.0.20", "127.53.0.53", "127.53.0.2"]
OTHER = ["127.53.0.54", "127.0.0.1", "127.12.0.1", "127.53.1.9", "127.99.4.4"]
ROAM = [STAFF[0], STAFF[3], GUEST[1], SERVERS[0], OTHER[1], OTHER[4]]
HOME = {"inside": STAFF[0], "reverse": STAFF[0], "public": GUEST[0]}
PROBE = "zzprobe"


def key(k):
    return dns.tsig.Key(k, X["keys"][k]) if k else None


def ask(port, src, name, typ="A"):
    r = dns.query.udp(dns.message.make_query(name, typ), "127.0.0.1", port=port, source=src, timeout=30)
    return r.rcode(), {d.to_text() for s in r.answer for d in s}


def want(z, name, typ="A"):
    return {v for n, t, v in X["zones"][z] if (n, t) == (name, typ)}


def axfr(port, origin, k, src):
    recs, serial = set(), None
    kw = {"keyring": {key(k).name: key(k)}, "keyname": key(k).name} if k else {}
    for m in dns.query.xfr("127.0.0.1", origin, port=port, source=src, relativize=False, lifetime=30, **kw):
        for s in m.answer:
            if s.rdtype == dns.rdatatype.SOA:
                serial = s[0].serial
            elif not s.name.to_text().startswith(PROBE):
                recs |= {(s.name.to_text().lower(), dns.rdatatype.to_text(s.rdtype), d.to_text()) for d in s}
    return serial, recs


def check_zone(port, z, src=None):
    serial, got = axfr(port, ZONES[z][0], ZONES[z][1], src or HOME[z])
    exp = {tuple(r) for r in X["zones"][z]}
    miss, extra = sorted(exp - got), sorted(got - exp)
    assert not miss and not extra, (
        f"{z} zone, port {port}: {len(miss)} missing {miss[:6]}, {len(extra)} unexpected {extra[:6]}"
    )
    return serial


def update(origin, k, src, name, text, ttl=300, port=NS1):
    u = dns.update.UpdateMessage(origin, keyring=key(k))
    u.replace(name, ttl, "TXT", text)
    return dns.query.udp(u, "127.0.0.1", port=port, source=src, timeout=30).rcode()


def publish(items, ttl=300, src=None):
    """Set TXT records, given as (zone, name, text), and wait until ns2 serves them."""
    for z, name, text in items:
        assert update(ZONES[z][0], ZONES[z][2], src or HOME[z], name, text, ttl) == 0, (
            f"update of the {z} zone refused"
        )
    end = time.time() + 30
    for z, name, text in items:
        assert ask(NS1, HOME[z], name, "TXT")[1] == {f'"{text}"'}, f"update did not land in the {z} zone"
        while ask(NS2, HOME[z], name, "TXT")[1] != {f'"{text}"'}:
            assert time.time() < end, f"update of the {z} zone did not reach ns2"
            time.sleep(0.05)


def ctl(*a):
    assert (
        subprocess.run(
            ["dnsctl", *a], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=180
        ).returncode
        == 0
    ), f"dnsctl {a} failed"


def check_views():
    rev, _, host = next(r for r in X["zones"]["reverse"] if r[1] == "PTR")
    for port in (NS1, NS2, RES):
        for src in STAFF + GUEST + SERVERS + OTHER:
            if port == RES and src in SERVERS + OTHER:
                assert ask(port, src, "www." + F)[0] == dns.rcode.REFUSED, f"resolver must refuse {src}"
                continue
            z = "inside" if src in STAFF + SERVERS else "public"
            for n in ("www." + F, "api." + F, "mail." + F, "vpn." + F, "careers." + F, host):
                assert ask(port, src, n)[1] == want(z, n), (
                    f"{src} asking port {port} for {n} should get {z} data"
                )
            assert ask(port, src, rev, "PTR")[1] == ({host} if z == "inside" else set()), (
                f"{src} asking port {port} for {rev}"
            )


def repaired():
    """Fail early, rather than wait for timeouts, when the sides are still crossed."""
    assert ask(NS2, GUEST[0], "mail." + F)[1] == want("public", "mail." + F), (
        "ns2 does not serve the public zone to guests"
    )


@pytest.fixture(scope="module", autouse=True)
def serials():
    """Serials as the solver left them, before any test sends an update."""
    out = {}
    for z in ZONES:
        for port in (NS1, NS2):
            try:
                q = dns.message.make_query(ZONES[z][0], "SOA")
                out[z, port] = (
                    dns.query.udp(q, "127.0.0.1", port=port, source=HOME[z], timeout=10).answer[0][0].serial
                )
            except Exception:
                out[z, port] = None
    return out


@pytest.mark.parametrize("z", ZONES)
def test_zone_contents(z):
    for port in (NS1, NS2):
        check_zone(port, z)


def test_replicas_will_refresh(serials):
    for (z, port), s in serials.items():
        old = X["replica_serials"][z]
        assert s is not None and 0 < (s - old) % 2**32 < 2**31, (
            f"{z} on port {port}: serial {s} is not newer than {old}"
        )


def test_each_client_sees_its_side():
    check_views()
    a, b = f"{PROBE}-a.{F}", f"{PROBE}-b.{F}"
    publish([(z, n, z) for z in ("inside", "public") for n in (a, b)])
    for n, order in ((a, ("inside", "public")), (b, ("public", "inside"))):
        for z in order:
            assert ask(RES, HOME[z], n, "TXT")[1] == {f'"{z}"'}, "resolver mixed up the sides"


def test_keys_select_side_and_limit_access():
    repaired()
    for i, src in enumerate(ROAM):
        for z, (origin, _, k) in ZONES.items():
            n = f"{PROBE}-k{i}{z}.{origin}"
            assert update(origin, k, src, n, "x") == 0, f"{k} update from {src} refused"
            assert ask(NS1, HOME[z], n, "TXT")[1] == {'"x"'}, f"{k} update from {src} is not in the {z} zone"
            assert not ask(NS1, HOME["inside" if z == "public" else "public"], n, "TXT")[1], (
                f"{k} update reached the other side"
            )
        for origin, k in [(o, k) for o in (F, R) for k in (None, "xfr-inside", "xfr-public")] + [
            (R, "deploy")
        ]:
            assert update(origin, k, src, f"{PROBE}-no.{origin}", "x") != 0, (
                f"update of {origin} with key {k} from {src} accepted"
            )
        for port in (NS1, NS2):
            for z in ("inside", "public"):
                recs = axfr(port, F, ZONES[z][1], src)[1]
                assert {v for n, t, v in recs if n == "mail." + F} == want(z, "mail." + F), (
                    f"{ZONES[z][1]} from {src} got the wrong side"
                )
            for origin, k in [
                (F, None),
                (R, None),
                (F, "ipam"),
                (F, "deploy"),
                (R, "ipam"),
                (R, "xfr-public"),
            ]:
                with pytest.raises(dns.exception.DNSException):
                    axfr(port, origin, k, src)


def test_resolver_respects_ttl():
    repaired()
    n, long = f"{PROBE}-ttl.{F}", f"{PROBE}-long.{F}"
    sides = ("inside", "public")
    publish([(z, long, z + "1") for z in sides])
    publish([(z, n, z + "1") for z in sides], ttl=1)
    for z in sides:
        for name in (n, long):
            assert ask(RES, HOME[z], name, "TXT")[1] == {f'"{z}1"'}
    t = time.time()
    publish([(z, name, z + "2") for z in sides for name in (n, long)], ttl=1)
    time.sleep(max(0, t + 2.5 - time.time()))
    for z in sides:
        assert ask(RES, HOME[z], n, "TXT")[1] == {f'"{z}2"'}, "resolver gave out an expired record"
        assert ask(RES, HOME[z], long, "TXT")[1] == {f'"{z}1"'}, "resolver does not cache"


def test_outages():
    repaired()
    sides = ("inside", "public")
    n = {w: f"{PROBE}-{w}.{F}" for w in ("ns1", "ns2", "both")}
    publish([(z, name, z) for z in sides for name in n.values()], ttl=1)

    def check(w):
        for z in sides:
            assert ask(RES, HOME[z], n[w], "TXT")[1] == {f'"{z}"'}, f"{z} lookup wrong ({w} down)"

    try:
        check("both")
        t = time.time()
        ctl("stop", "ns2")
        check("ns2")
        ctl("start", "ns2")
        ctl("stop", "ns1")
        check("ns1")
        ctl("stop", "ns2")
        time.sleep(max(0, t + 2.5 - time.time()))
        check("both")
        # Once the servers are back, expired data must no longer be used.
        ctl("start", "ns1", "ns2")
        publish([(z, n["both"], z + "2") for z in sides], ttl=1)
        time.sleep(1.5)
        for z in sides:
            assert ask(RES, HOME[z], n["both"], "TXT")[1] == {f'"{z}2"'}, (
                "expired record served after the outage ended"
            )
    finally:
        ctl("start")
        ctl("restart", "resolver")


def test_survives_restart_and_replicates():
    repaired()
    ctl("restart")
    for z in ZONES:
        for port in (NS1, NS2):
            check_zone(port, z)
    check_views()
    for text in ("one", "two"):
        publish([(z, f"{PROBE}-r{z}.{ZONES[z][0]}", text) for z in ZONES])
