-- Changes to Sakila that set off no cascade, since MySQL does not log those.
USE sakila;
INSERT INTO film (title, description, release_year, language_id, rating, special_features)
  SELECT CONCAT(title, ' II'), description, 2026, language_id, rating, special_features FROM film WHERE film_id <= 100;
INSERT INTO payment (customer_id, staff_id, rental_id, amount, payment_date)
  SELECT customer_id, staff_id, rental_id, -amount, '2026-01-01' FROM payment WHERE payment_id <= 200;
UPDATE film SET rental_rate = rental_rate + 1, rating = 'NC-17', special_features = 'Trailers,Deleted Scenes', description = NULL WHERE film_id % 10 = 0;
UPDATE rental SET return_date = '2026-01-02 03:04:05' WHERE return_date IS NULL;
UPDATE staff SET picture = REVERSE(picture), active = FALSE;
UPDATE address SET address2 = 'rear' WHERE address_id <= 50;
UPDATE payment SET payment_id = payment_id + 20000 WHERE payment_id BETWEEN 300 AND 399;
UPDATE film_category SET category_id = 1 WHERE film_id <= 50;
DELETE FROM film_actor WHERE actor_id <= 5;
DELETE FROM payment WHERE payment_id % 100 = 0;
