DELETE FROM customers
WHERE id NOT IN (SELECT min(id) FROM customers GROUP BY lower(email));

CREATE INDEX customers_by_email ON customers (lower(email));
