-- The views that sleep stand in for what a small database on loopback lacks:
-- a network between, and tables that are too large to scan.
drop schema if exists bookshop cascade;
create schema bookshop;
set search_path = bookshop;

create table authors as select id, 'Author ' || id as name from generate_series(1, 20) id;
create table books as select id, id % 20 + 1 as author_id, 500 + id as cents from generate_series(1, 200) id;
create table reviews as select id, id % 20 + 1 as author_id, id % 5 + 1 as stars from generate_series(1, 200) id;
create table stock as select 1 as book_id, 1000000 as copies;
create table accounts as select id, 'reader' || id || '@example.com' as email, 10000 as cents from generate_series(1, 20) id;

create view prices as select books.* from pg_sleep(0.001), books;
create view all_reviews as select reviews.* from pg_sleep(0.4), reviews;
create view all_books as select books.* from pg_sleep(0.5), books;
