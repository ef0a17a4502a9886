INSERT INTO customers VALUES
    (1, 'ann@example.com', '2021-03-02', NULL),
    (2, 'Ann@example.com', '2022-07-19', 1),
    (3, 'bo@example.com', '2023-01-08', 2);
INSERT INTO orders VALUES (10, 1, 1250, 1), (11, 2, 4999, 1), (12, 3, 800, 0);
INSERT INTO subscriptions VALUES (1, 'news', 0), (2, 'news', 1), (2, 'offers', 0);
