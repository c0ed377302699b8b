package gateway

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/schema"
)

// collectionCommands read the results of queries. As in Redis, each serves one format.
func collectionCommands() []command {
	return []command{
		{name: "lrange", arity: 4, keys: firstArg, view: as(config.List), answer: (*client).lrange},
		{name: "smembers", arity: 2, keys: firstArg, view: as(config.Set), answer: (*client).smembers},
		{name: "sismember", arity: 3, keys: firstArg, view: as(config.Set), answer: (*client).sismember},
		{name: "zrange", arity: -4, keys: firstArg, view: as(config.ZSet), answer: (*client).zrange},
	}
}

func as(format config.Format) func(context.Context, *reader.Cache, schema.Value) (schema.Value, error) {
	return func(_ context.Context, cache *reader.Cache, value schema.Value) (schema.Value, error) {
		if cache.Config.Format != format {
			return schema.Value{}, wrongType(cache)
		}
		return value, nil
	}
}

func wrongType(cache *reader.Cache) error {
	commands := map[config.Format]string{config.List: "LRANGE", config.Set: "SMEMBERS or SISMEMBER", config.ZSet: "ZRANGE"}
	read, collection := commands[cache.Config.Format]
	if !collection {
		read = "GET"
	}
	return refuse("WRONGTYPE", "cache %s has the %s format: read it with %s", cache.Config.Name, cache.Config.Format, read)
}

var (
	errNotInteger = errors.New("value is not an integer or out of range")
	errRangeUsage = errors.New("syntax error: ZRANGE takes BYSCORE, REV, WITHSCORES, and with BYSCORE, LIMIT offset count")
)

func twoIntegers(args [][]byte) (first, second int, err error) {
	first, err = strconv.Atoi(string(args[0]))
	if err == nil {
		second, err = strconv.Atoi(string(args[1]))
	}
	if err != nil {
		return 0, 0, errNotInteger
	}
	return first, second, nil
}

// between returns the elements from one index to another, both included. A negative one counts from the end.
func between[E any](elements []E, indexes [][]byte) ([]E, error) {
	start, stop, err := twoIntegers(indexes)
	if start < 0 {
		start = max(0, start+len(elements))
	}
	if stop < 0 {
		stop += len(elements)
	}
	if stop = min(stop, len(elements)-1); err != nil || start > stop {
		return nil, err
	}
	return elements[start : stop+1], nil
}

func (c *client) lrange(args [][]byte, values []schema.Value) error {
	items, err := between(values[0].Items, args[2:])
	if err == nil {
		c.out.Array(len(items))
		c.bulks(items)
	}
	return err
}

func (c *client) bulks(items [][]byte) {
	for _, item := range items {
		c.out.Bulk(item)
	}
}

func (c *client) smembers(_ [][]byte, values []schema.Value) error {
	c.out.Set(len(values[0].Items))
	c.bulks(values[0].Items)
	return nil
}

func (c *client) sismember(args [][]byte, values []schema.Value) error {
	var found int64
	if slices.ContainsFunc(values[0].Items, func(member []byte) bool { return bytes.Equal(member, args[2]) }) {
		found = 1
	}
	c.out.Int(found)
	return nil
}

// rangeOptions are what follows ZRANGE key start stop.
type rangeOptions struct {
	byScore, reverse, withScores, limited bool
	offset, count                         int
}

func parseRangeOptions(args [][]byte) (o rangeOptions, err error) {
	for o.count = -1; len(args) > 0 && err == nil; args = args[1:] {
		switch option := word(args[0]); {
		case option == "byscore":
			o.byScore = true
		case option == "rev":
			o.reverse = true
		case option == "withscores":
			o.withScores = true
		case option == "limit" && len(args) > 2:
			o.offset, o.count, err = twoIntegers(args[1:])
			o.limited, args = true, args[2:]
		default:
			err = errRangeUsage
		}
	}
	if err == nil && o.limited && !o.byScore {
		err = errRangeUsage
	}
	return o, err
}

func (c *client) zrange(args [][]byte, values []schema.Value) error {
	o, err := parseRangeOptions(args[4:])
	if err != nil {
		return err
	}
	pairs := slices.Collect(slices.Chunk(values[0].Items, 2))
	if o.reverse {
		slices.Reverse(pairs)
	}
	if o.byScore {
		pairs, err = o.betweenScores(pairs, args[2], args[3])
	} else {
		pairs, err = between(pairs, args[2:])
	}
	if err != nil {
		return err
	}
	if o.withScores && !c.out.RESP3 {
		c.out.Array(2 * len(pairs))
	} else {
		c.out.Array(len(pairs))
	}
	for _, pair := range pairs {
		if o.withScores && c.out.RESP3 {
			c.out.Array(2)
		}
		if c.out.Bulk(pair[0]); o.withScores {
			score, _ := schema.AppendFloat(nil, schema.Score(pair[1]), 64) // MySQL has no infinity
			c.out.Double(score)
		}
	}
	return nil
}

func (o rangeOptions) betweenScores(pairs [][][]byte, from, to []byte) ([][][]byte, error) {
	if o.reverse {
		from, to = to, from
	}
	low, lowErr := scoreBound(from, math.Inf(1))
	high, highErr := scoreBound(to, math.Inf(-1))
	if lowErr != nil || highErr != nil || math.IsNaN(low) || math.IsNaN(high) {
		return nil, errors.New("min or max is not a float")
	}
	pairs = slices.DeleteFunc(pairs, func(pair [][]byte) bool { return schema.Score(pair[1]) < low || schema.Score(pair[1]) > high })
	if o.offset < 0 || o.offset > len(pairs) {
		return nil, nil
	}
	if pairs = pairs[o.offset:]; o.count >= 0 {
		pairs = pairs[:min(o.count, len(pairs))]
	}
	return pairs, nil
}

// scoreBound returns the last score that is inside a range. A bound after "(" is itself outside.
func scoreBound(text []byte, inwards float64) (float64, error) {
	text, exclusive := bytes.CutPrefix(text, []byte("("))
	score, err := strconv.ParseFloat(string(text), 64)
	if exclusive {
		score = math.Nextafter(score, inwards)
	}
	return score, err
}
