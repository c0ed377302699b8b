package warm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cachesync/cachesync/schema"
)

func keysOf(text string, kind schema.Type) *schema.Keys {
	template, _ := schema.ParseTemplate(text, true)
	return template.Typed([]schema.Type{kind})
}

func replayed(recording string, keys *schema.Keys) (found []string, err error) {
	_, err = replay(strings.NewReader(recording), keys, false, func(key string, _ []string) error {
		found = append(found, key)
		return nil
	})
	return found, err
}

func TestRecordings(t *testing.T) {
	const at = "1700000000.123456 [0 127.0.0.1:50000] "
	ids, names := keysOf("u:{id}", schema.Integer), keysOf("u:{name}", schema.Text)
	for _, c := range []struct {
		recording string
		keys      *schema.Keys
		want      []string
	}{
		{"u:1\r\n\r\n  u:2 \ru:x\nother\nu:3", ids, []string{"u:1", "u:2", "u:3"}},
		{"\ufeffu:1\n", ids, []string{"u:1"}},
		{"\xff\xfeu\x00:\x001\x00\r\x00\n\x00", ids, []string{"u:1"}},
		{"\"u:1\"\n 2) \"u:2\"\n", ids, []string{"u:1", "u:2"}},
		{`u:a "b" \n ` + "\n" + `"u:c "`, names, []string{`u:a "b" \n`, "u:c "}},
		{"OK\n" + at + `"get" "u:caf\xc3\xa9 \"\\\n\t\a\b\r"`, names, []string{"u:café \"\\\n\t\a\b\r"}},
		{at + `"SET" "u:1" "u:2"` + "\n" + at + `"DEL" "u:3"` + "\n" + at + `"HGET" "u:4" "u:5"` + "\n" + at + `"PING"`, ids, []string{"u:4"}},
		{`+1.5 [3 [::1]:6000] "MGET" "u:1" "u:2" "u:3`, ids, []string{"u:1", "u:2"}},
		{`1.5 [0 lua] "GET" "u:1"` + "\n" + `1.6 [0 unix:/run/redis.sock] "EXISTS" "u:2"`, ids, []string{"u:1", "u:2"}},
		{at + `"SET" "big" "` + strings.Repeat("x", 1<<20) + "\"\nu:1", ids, []string{"u:1"}},
	} {
		if got, err := replayed(c.recording, c.keys); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%.100q gives %q, %v", c.recording, got, err)
		}
	}
	for _, recording := range []string{"", "1\n2\n", at + `"DEL" "u:1"`} {
		if _, err := replayed(recording, ids); err == nil || !strings.Contains(err.Error(), "no key like u:{id}") {
			t.Errorf("%q gives %v", recording, err)
		}
	}
}

// redisQuoted quotes as Redis's MONITOR does.
func redisQuoted(text string) string {
	var quoted strings.Builder
	for _, c := range []byte(text) {
		switch i := strings.IndexByte("\\\"\n\r\t\a\b", c); {
		case i >= 0:
			quoted.WriteString(`\` + `\"nrtab`[i:i+1])
		case c < ' ' || c > '~':
			fmt.Fprintf(&quoted, `\x%02x`, c)
		default:
			quoted.WriteByte(c)
		}
	}
	return `"` + quoted.String() + `"`
}

func FuzzReplay(f *testing.F) {
	for _, seed := range []string{"u:1\r\n", `1.5 [0 lua] "GET" "u:\xff" "`, "\xff\xfeu", "é \" \\ ] \x00"} {
		f.Add(seed)
	}
	keys := keysOf("u:{name}", schema.Text)
	f.Fuzz(func(t *testing.T, text string) {
		found, _ := replayed(text, keys)
		for _, key := range found {
			if !keys.Owns(key) {
				t.Errorf("%q is not the cache's", key)
			}
		}
		found, err := replayed(`1.5 [0 lua] "GET" `+redisQuoted("u:"+text), keys)
		if utf8.ValidString(text) && (err != nil || !slices.Equal(found, []string{"u:" + text})) {
			t.Errorf("a read of it gives %q, %v", found, err)
		}
	})
}
