FROM calibforge-base:1
RUN apt-get update && apt-get install -y --no-install-recommends tzdata && rm -rf /var/lib/apt/lists/*
COPY files/app/ /app/
COPY files/retail.tar.xz /tmp/retail.tar.xz
RUN mkdir -p /app/books && tar -xJf /tmp/retail.tar.xz -C /app/books && rm /tmp/retail.tar.xz && chmod +x /app/bin/rate
WORKDIR /app
