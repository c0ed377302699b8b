package config

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/netresearch/go-cron"

	"github.com/cachesync/cachesync/schema"
)

var (
	cacheName  = matchingUpTo(128, `[\pL\pN_][\pL\pN_.-]*`, "a cache's name: up to 128 letters, digits, dots, dashes and underscores, since it goes into keys")
	columnName = matchingUpTo(64, `(?s).+`, "a column's name")
	decimal    = matching(`-?\d{1,65}(\.\d{1,30})?`, "a decimal number, such as 0 or -1.50")
	httpURL    = matching(`(?i)https?://\S+`, "a URL that starts with http:// or https://")
	selectText = matching(`(?is)[(\s]*(/\*.*\*/\s*|(--|#)[^\n]*\n\s*)*(select|with)\b.*`, "a SELECT statement")
)

const defaultHotPerSecond = 1000

func (c *Config) decodeCaches(v value) error {
	var database string
	if c.MySQL.Driver != nil {
		database = c.MySQL.Driver.DBName
	}
	var entries []*cacheEntry
	err := v.entries(func(v value) error {
		if _, err := cacheName(v.key); err != nil {
			return v.errorf("%v", err)
		}
		entry := &cacheEntry{Cache: &Cache{Line: v.line}, database: database}
		entry.Name = v.key
		entries, c.Caches = append(entries, entry), append(c.Caches, entry.Cache)
		if err := entry.decode(v); err != nil {
			return err
		}
		return entry.validate(c.Name)
	})
	if err != nil {
		return err
	}
	if err := checkCollisions(entries); err != nil {
		return err
	}
	return checkWarmOrder(entries)
}

// cacheEntry is a cache while it is being read.
type cacheEntry struct {
	*Cache
	database        string // of a table that names none
	given, warmKeys given
	template        *schema.Template
}

func (c *cacheEntry) decode(v value) (err error) {
	c.Mode, c.Format, c.TTL, c.Jitter = Invalidate, JSON, 24*time.Hour, 0.1
	c.NullTTL, c.MaxStaleness, c.DeleteAgainAfter = time.Minute, 30*time.Second, -1
	c.given, err = v.fields(fields{
		"table":              into(&c.Table, c.tablePattern),
		"key":                into(&c.Key, verbatim),
		"mode":               into(&c.Mode, oneOf(Invalidate, Rewrite)),
		"format":             into(&c.Format, oneOf(JSON, Hash, Opaque, List, Set, ZSet)),
		"columns":            someColumns(&c.Columns),
		"exclude":            zeroOn(&c.Exclude, list(&c.Exclude, columnName), "none"),
		"ttl":                durationOrNever(&c.TTL),
		"jitter":             optional(&c.Jitter, fraction(0, 0.9)),
		"refresh_after":      optional(&c.RefreshAfter, duration),
		"null_ttl":           zeroOn(&c.NullTTL, into(&c.NullTTL, duration), "0", "0s", "off", "false"),
		"delete_again_after": optional(&c.DeleteAgainAfter, duration),
		"max_staleness":      durationOrNever(&c.MaxStaleness),
		"filter":             zeroOn(&c.Filter, c.decodeFilter, no...),
		"local":              zeroOn(&c.Local, c.decodeLocal, no...),
		"hot":                zeroOn(&c.Hot, c.decodeHot, no...),
		"write":              optional(&c.Write, oneOf(Behind, Through)),
		"writable":           someColumns(&c.Writable),
		"min":                zeroOn(&c.Min, c.decodeMin, no...),
		"deletes":            into(&c.Deletes, boolean),
		"warm":               zeroOn(&c.Warm, section(UseWarm, c.decodeWarm), no...),
		"audit":              optional(&c.Audit, count),
		"query":              into(&c.Query, selectText),
		"depends_on":         func(value) error { return nil }, // read once the key's fields are known
	})
	if c.DeleteAgainAfter < 0 {
		c.DeleteAgainAfter = 0
		if c.Format == Opaque {
			c.DeleteAgainAfter = time.Second
		}
	}
	if c.Hot == nil && c.Local != nil && (c.Local.HotOnly || c.Local.Preload == "hot") {
		c.Hot = &Hot{PerSecond: defaultHotPerSecond}
	}
	return err
}

// durationOrNever does not take 0, which some read as "at once" and others as "never".
func durationOrNever(target *time.Duration) setter {
	return zeroOn(target, into(target, func(text string) (time.Duration, error) {
		d, err := duration(text)
		if err != nil {
			err = fmt.Errorf("%w, or never", err)
		}
		return d, err
	}), "never")
}

// someColumns refuses an empty list, which would otherwise stand for every column.
func someColumns(target *[]string) setter {
	return zeroOn(target, func(v value) error {
		if err := list(target, columnName)(v); err != nil || *target != nil {
			return err
		}
		return v.errorf("the list is empty; name some columns, or write all")
	}, "all")
}

func (c *cacheEntry) tablePattern(text string) (schema.TablePattern, error) {
	return ParseTable(text, c.database)
}

func (c *cacheEntry) decodeFilter(v value) error {
	c.Filter = &Filter{Kind: "bloom", ErrorRate: 0.001}
	return v.shorthand("kind", fields{
		"kind":       into(&c.Filter.Kind, oneOf("bloom", "cuckoo")),
		"error_rate": into(&c.Filter.ErrorRate, fraction(1e-6, 0.25)),
	})
}

func (c *cacheEntry) decodeLocal(v value) error {
	c.Local = &Local{Policy: "tinylfu", Size: 64 << 20}
	err := v.shorthand("policy", fields{
		"policy":   into(&c.Local.Policy, oneOf("tinylfu", "lru", "lfu", "arc")),
		"size":     into(&c.Local.Size, size),
		"hot_only": into(&c.Local.HotOnly, boolean),
		"preload":  zeroOn(&c.Local.Preload, into(&c.Local.Preload, verbatim), no...),
	})
	if strings.EqualFold(c.Local.Preload, "hot") {
		c.Local.Preload = "hot"
	}
	return err
}

func (c *cacheEntry) decodeHot(v value) error {
	c.Hot = &Hot{PerSecond: defaultHotPerSecond}
	return v.shorthand("per_second", fields{
		"per_second": into(&c.Hot.PerSecond, count),
		"copies":     optional(&c.Copies, upTo(64)),
		"resident":   into(&c.Hot.Resident, boolean),
	})
}

func (c *cacheEntry) decodeMin(v value) error {
	c.Min = map[string]string{}
	return v.entries(func(v value) error {
		var floor string
		if err := into(&floor, decimal)(v); err != nil {
			return err
		}
		if floor == "" {
			return v.errorf("has no value; give the least that the column may hold, such as 0")
		}
		c.Min[v.key] = floor
		return nil
	})
}

func (c *cacheEntry) decodeWarm(v value) (err error) {
	c.Warm = &Warm{}
	if v.is("on_start") || v.is(yes...) {
		c.Warm.OnStart, c.warmKeys = true, given{value: v}
		return nil
	}
	c.warmKeys, err = v.fields(fields{
		"on_start": into(&c.Warm.OnStart, boolean),
		"schedule": into(&c.Warm.Schedule, schedule),
		"after":    list(&c.Warm.After, cacheName),
		"where":    into(&c.Warm.Where, verbatim),
		"keys":     into(&c.Warm.Keys, selectText),
		"per_run":  optional(&c.Warm.PerRun, upTo[int64](math.MaxInt64)),
		"rate":     optional(&c.Warm.Rate, count),
		"request":  into((*string)(&c.Warm.Request), httpURL),
	})
	return err
}

func schedule(text string) (string, error) {
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return "", fmt.Errorf(`%w; expected five cron fields, such as "0 3 * * *", or @hourly`, err)
	}
	if parsed.Next(time.Now()).IsZero() {
		return "", errors.New("that date never comes; check the day and the month")
	}
	return text, nil
}
