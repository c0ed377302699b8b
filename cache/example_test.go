package cache_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/cachesync/cachesync/cache"
)

type User struct {
	ID        int64
	Name      string
	Email     *string // nil for NULL
	CreatedAt time.Time
}

// The examples run against this table and configuration, with a daemon:
//
//	CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(40), email VARCHAR(80), created_at DATETIME)
//
//	caches:
//	  user: {table: users, key: "user:{id}", local: true}
//	  greeting: {table: users, key: "greeting:{id}", format: opaque}
func Example() {
	ctx := context.Background()
	c, err := cache.Open(ctx, configFile())
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	users, err := cache.For[User](c, "user")
	if err != nil {
		log.Print(err)
		return
	}

	u, err := users.Get(ctx, 1)
	fmt.Println(u.Name, u.CreatedAt.Year(), err)

	_, err = users.Get(ctx, 99)
	fmt.Println(errors.Is(err, cache.ErrNotFound))
	// Output:
	// Ada 2027 <nil>
	// true
}

func ExampleCache_GetMany() {
	users, _ := cache.For[User](client(), "user")

	found, err := users.GetMany(context.Background(), []int64{1, 99})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(found[0].Name, found[1] == nil)
	// Output: Ada true
}

func ExampleCache_Fetch() {
	greetings, _ := cache.For[string](client(), "greeting")

	const id = 1
	fmt.Println(greetings.Fetch(context.Background(), func(ctx context.Context) (string, error) {
		var name string
		err := db().QueryRowContext(ctx, "SELECT name FROM users WHERE id = ?", id).Scan(&name)
		if errors.Is(err, sql.ErrNoRows) {
			return "", cache.ErrNotFound
		}
		return "Hello, " + name, err
	}, id))
	// Output: Hello, Ada <nil>
}

func ExampleClient_Wait() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	users, _ := cache.For[User](client(), "user")

	_, err := db().ExecContext(ctx, "UPDATE users SET name = 'Eve' WHERE id = 2")
	if err == nil {
		err = client().Wait(ctx)
	}
	if err != nil {
		log.Print(err)
		return
	}
	u, err := users.Get(ctx, 2)
	fmt.Println(u.Name, err)
	// Output: Eve <nil>
}
