from pathlib import Path


def edit(path, *pairs):
    s = Path(path).read_text()
    for a, b in pairs:
        assert a in s, (path, a)
        s = s.replace(a, b)
    Path(path).write_text(s)


def ns1():
    def side(upd, xfr):
        return (
            f"\n    allow-update {{ key {upd}; }};\n    allow-transfer {{ key {xfr}; }};"
            f"\n    also-notify {{ 127.0.0.1 port 5302 key {xfr}; }};"
        )

    edit(
        "/etc/dns/ns1/named.conf",
        (
            "    also-notify { 127.0.0.1 port 5302; };\n    allow-update { key ipam; key deploy; };\n"
            "    allow-transfer { key xfr-inside; key xfr-public; };\n",
            "",
        ),
        (
            "{ offices; servers; key xfr-inside; };",
            "{ key xfr-inside; key ipam; !key xfr-public; !key deploy; offices; 127.11.0.0/16; servers; };"
            + side("ipam", "xfr-inside"),
        ),
        ("key deploy; any; };", "key deploy; any; };" + side("deploy", "xfr-public")),
    )


def rest():
    edit(
        "/etc/dns/ns2/named.conf",
        ("200.0/24", "200.0/22"),
        ("{ 127.53.0.0/24;", "{ !127.53.0.54; 127.53.0.0/24;"),
    )
    edit(
        "/etc/dns/resolver/named.conf",
        ("127.10.0.0/16; 127.11.0.0/16; !guest-wifi;", "!guest-wifi; 127.10.0.0/16; 127.11.0.0/16;"),
        ("allow-query { staff; guest-wifi; }", "allow-query { guest-wifi; staff; }"),
        ("allow-recursion { staff; guest-wifi; }", "allow-recursion { guest-wifi; staff; }"),
    )
    edit(
        "/etc/dns/resolver/tuning.conf",
        ('attach-cache "site";\n', ""),
        ("min-cache-ttl 90;\n", ""),
        ("client-timeout 0", "client-timeout off;\nstale-refresh-time 0"),
    )
