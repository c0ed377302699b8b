package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/testserver"
)

// tour runs statements, and shows what each does to Redis. It fails if Redis ever disagrees with MySQL.
func (d *demo) tour() {
	d.scene("New rows appear in Redis, as JSON or as hashes. The password column never leaves the capture.", func() {
		d.sql("INSERT INTO products VALUES (1, 'Kettle', 34.90, 12), (2, 'Teapot', 19.50, 40), (3, 'Mug', 6.00, 200)")
		d.sql("INSERT INTO customers VALUES (1, 'Ada', 'ada@example.com', 'not-for-redis')")
		d.sql("INSERT INTO cart_items VALUES (1, 1, 1), (1, 3, 4)")
	})
	d.scene("The application caches a page of its own.", func() {
		d.say("  redis> SET page:/products/2 <h1>Teapot, 19.50</h1>")
		testserver.Must(d.t, d.Redis.Set(context.Background(), "page:/products/2", "<h1>Teapot, 19.50</h1>", 0).Err())
	})
	d.scene("A change rewrites the row's key, and deletes the page that was made from it.", func() {
		d.sql("UPDATE products SET price = 17.00 WHERE id = 2")
	})
	d.scene("When a key's column changes, the old key goes.", func() {
		d.sql("UPDATE customers SET email = 'ada@example.org' WHERE id = 1")
	})
	d.scene("What is rolled back is never seen.", func() {
		d.sql("BEGIN; UPDATE products SET price = 0; ROLLBACK")
	})
	d.scene("A crash loses nothing: this checkout happens while the daemon is dead.", func() {
		d.say("  $ kill -9 %d", d.Process.PID())
		d.Kill()
		d.sql("UPDATE products JOIN cart_items ON id = product_id SET stock = stock - quantity")
		d.sql("DELETE FROM cart_items WHERE customer_id = 1")
		d.say("  $ cachesync run")
		d.Start()
	})
	d.say("\nChecked: all %d cached rows equal MySQL.", d.WantPresent().Right)
	d.flashSale()
}

func (d *demo) sql(statement string) {
	d.say("  mysql> %s;", statement)
	d.SQL(statement)
}

// scene runs act, and prints the keys that differ afterwards.
func (d *demo) scene(title string, act func()) {
	d.say("\n%s", title)
	before := d.contents()
	act()
	d.WantPresent()
	after := d.contents()
	if maps.Equal(before, after) {
		d.say("      (no key changed)")
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if after[key] == "" {
			d.say("    - %s", key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		switch before[key] {
		case after[key]:
		case "":
			d.say("    + %-26s %s", key, after[key])
		default:
			d.say("    ~ %-26s %s", key, after[key])
		}
	}
}

// contents reads every key but cachesync's own bookkeeping.
func (d *demo) contents() map[string]string {
	ctx, contents := context.Background(), map[string]string{}
	for _, key := range d.Keys("*") {
		switch {
		case strings.HasPrefix(key, d.Name+":"):
		case d.Redis.Type(ctx, key).Val() == "hash":
			contents[key] = strings.TrimPrefix(fmt.Sprint(d.Redis.HGetAll(ctx, key).Val()), "map")
		default:
			contents[key] = d.Value(key)
		}
	}
	return contents
}
