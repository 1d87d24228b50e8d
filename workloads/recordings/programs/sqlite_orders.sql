-- The input of sqlite_orders.rig. It fills, indexes, joins, rewrites and thins out two tables.
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, note TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
INSERT INTO customers SELECT i, 'customer ' || i FROM n;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000)
INSERT INTO orders SELECT i, 1 + i * i % 300, i * 7919 % 10007, printf('%.*c', i * 31 % 900, 'x') FROM n;
CREATE INDEX orders_by_customer ON orders (customer, cents);
SELECT name, sum(cents), length(group_concat(note))
FROM customers JOIN orders ON customer = customers.id GROUP BY name ORDER BY 2 DESC LIMIT 3;
UPDATE orders SET note = upper(note) || cents WHERE cents % 3 = 0;
DELETE FROM orders WHERE id % 4 = 0;
VACUUM;
SELECT count(DISTINCT note) FROM orders;
