FROM calibforge-base:1
COPY files/ /app/
