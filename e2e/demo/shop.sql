CREATE TABLE customers (
  id INT PRIMARY KEY AUTO_INCREMENT,
  name VARCHAR(80) NOT NULL,
  email VARCHAR(120) NOT NULL UNIQUE,
  password_hash CHAR(32)
);
CREATE TABLE products (
  id INT PRIMARY KEY AUTO_INCREMENT,
  name VARCHAR(80) NOT NULL,
  price DECIMAL(8, 2) NOT NULL,
  stock INT NOT NULL
);
CREATE TABLE cart_items (
  customer_id INT,
  product_id INT,
  quantity INT NOT NULL,
  PRIMARY KEY (customer_id, product_id)
);
CREATE TABLE deals (
  id INT PRIMARY KEY,
  name VARCHAR(80) NOT NULL,
  stock INT NOT NULL
);
