CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    email TEXT NOT NULL UNIQUE,
    created_at TEXT NOT NULL,
    referred_by INTEGER REFERENCES customers ON DELETE SET NULL
);

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers ON DELETE CASCADE,
    cents INTEGER NOT NULL,
    exported INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE subscriptions (
    customer_id INTEGER NOT NULL REFERENCES customers ON DELETE CASCADE,
    list TEXT NOT NULL,
    opted_out INTEGER NOT NULL CHECK (opted_out IN (0, 1)),
    PRIMARY KEY (customer_id, list)
);

CREATE TRIGGER export_again AFTER UPDATE OF customer_id, cents ON orders
BEGIN
    UPDATE orders SET exported = 0 WHERE id = new.id;
END;
