FROM calibforge-base:1
RUN apt-get update && apt-get install -y --no-install-recommends bind9 bind9-utils bind9-dnsutils && rm -rf /var/lib/apt/lists/* && pip install --no-cache-dir dnspython==2.6.1
COPY files/etc/ /etc/dns/
COPY files/bin/ /usr/local/bin/
COPY files/lib/ /var/lib/dns/
COPY files/log/ /var/log/dns/
RUN chmod 755 /usr/local/bin/dnsctl /usr/local/bin/dns-boot && mkdir -p /var/lib/dns/resolver /var/log/dns/resolver
ENTRYPOINT ["/usr/local/bin/dns-boot"]
CMD ["sleep", "infinity"]
