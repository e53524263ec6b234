CREATE DATABASE shop;

CREATE TABLE shop.customers (
  id   INT PRIMARY KEY AUTO_INCREMENT,
  name VARCHAR(40) NOT NULL,
  city VARCHAR(40) NOT NULL
);

CREATE TABLE shop.products (
  id    INT PRIMARY KEY AUTO_INCREMENT,
  name  VARCHAR(40) NOT NULL,
  price DECIMAL(8, 2) NOT NULL,
  stock INT NOT NULL
);

CREATE TABLE shop.orders (
  id          BIGINT PRIMARY KEY AUTO_INCREMENT,
  customer_id INT NOT NULL,
  product_id  INT NOT NULL,
  total       DECIMAL(10, 2) NOT NULL,
  status      ENUM('new', 'paid', 'shipped') NOT NULL DEFAULT 'new',
  placed_at   DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
  delivery    JSON
);

INSERT INTO shop.customers (name, city) VALUES
  ('Amara', 'Lagos'), ('Björn', 'Malmö'), ('美咲', '札幌'), ('Inês', 'São Paulo');

INSERT INTO shop.products (name, price, stock) VALUES
  ('Tide table', 4.50, 100), ('Compass', 32.00, 100), ('Oilskin', 119.90, 100), ('Lantern', 24.95, 100);
