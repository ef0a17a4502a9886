CREATE TEMP TABLE merged AS
SELECT id, first_value(id) OVER (PARTITION BY lower(email) ORDER BY created_at, id) AS original
FROM customers;
DELETE FROM merged WHERE id = original;

-- Moving an order fires export_again, so its flag is put back afterwards.
CREATE TEMP TABLE exported_before AS SELECT id FROM orders WHERE exported;
UPDATE orders SET customer_id = original FROM merged WHERE merged.id = customer_id;
UPDATE orders SET exported = 1 WHERE id IN exported_before;

INSERT INTO subscriptions
SELECT original, list, opted_out FROM subscriptions JOIN merged ON merged.id = customer_id WHERE true
ON CONFLICT DO UPDATE SET opted_out = max(opted_out, excluded.opted_out);

UPDATE customers SET referred_by = original FROM merged WHERE merged.id = referred_by;
UPDATE customers SET referred_by = NULL WHERE referred_by = id;
DELETE FROM customers WHERE id IN (SELECT id FROM merged);

CREATE UNIQUE INDEX customers_by_email ON customers (email COLLATE NOCASE);
