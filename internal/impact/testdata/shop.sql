CREATE TABLE regions (id int PRIMARY KEY, name varchar(20));
CREATE TABLE users (
  id int PRIMARY KEY, email varchar(50) NOT NULL, name varchar(50) DEFAULT 'x, y', born date, note text,
  initial char(1) GENERATED ALWAYS AS (left(name, 1)) VIRTUAL, region int,
  UNIQUE KEY by_email (email), KEY by_name (name),
  CONSTRAINT user_region FOREIGN KEY (region) REFERENCES regions (id) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE profiles (user_id int PRIMARY KEY, bio text, place point,
  CONSTRAINT profile_user FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE orders_1 (id int PRIMARY KEY, total int, remark text, touched timestamp NULL ON UPDATE CURRENT_TIMESTAMP);
CREATE TABLE items (id int PRIMARY KEY, stock int);
CREATE TABLE `größe` (id int PRIMARY KEY);
CREATE TABLE log (id int PRIMARY KEY, users int);
CREATE TABLE sales (id int PRIMARY KEY);
CREATE VIEW people AS SELECT * FROM users;
CREATE VIEW stocked AS SELECT * FROM items WHERE stock > 0;
CREATE VIEW on_offer AS SELECT * FROM stocked;
CREATE TRIGGER sold AFTER INSERT ON sales FOR EACH ROW BEGIN SET @note = 'it''s sold'; CALL take(NEW.id); END;
CREATE PROCEDURE take(item int) UPDATE items SET stock = stock - 1 WHERE id = item;
CREATE FUNCTION forget(who int) RETURNS int DETERMINISTIC BEGIN DELETE FROM profiles WHERE user_id = who; RETURN 1; END;
