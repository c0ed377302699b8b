package schema

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const allTypes = "infsbdtwzj"

func TestKeysOwnOnlyWhatCanBeRendered(t *testing.T) {
	for _, c := range []struct {
		text          string
		escape        bool
		types         string
		owned, others []string
	}{
		{"user:{id}", true, "i", []string{"user:0", "user:-7", "user:18446744073709551615"},
			[]string{"user:", "user:007", "user:+7", "user:-0", "user:7:orders", "user:7 ", "user:7.0", "User:7", "user:" + strings.Repeat("9", 21)}},
		{"user:{id}", false, "i", []string{"user:7"}, []string{"user:007", "user:7:orders", "user:7\n"}},
		{"k{a}", true, "n", []string{"k0.00", "k-0.01", "k15"}, []string{"k-0.00", "k01.5", "k.5", "k1.", "k1e2"}},
		{"k{a}", true, "f", []string{"k1.5", "k1e+21", "k1e-7", "k0"}, []string{"k-0", "k1.50", "k1e+2", "k1e-07", "k1e+999", "kNaN", "k"}},
		{"k{a}", true, "b", []string{"k", "k00ff"}, []string{"k00FF", "k0", "kzz"}},
		{"k{a}", true, "t", []string{"k-838:59:59", "k03:04:05.10"}, []string{"k3:04:05", "k003:04:05", "k03:04:05.1234567"}},
		{"k{a}", true, "z", []string{"k2027-01-02T03:04:05.120Z"}, []string{"k2027-01-02 03:04:05", "k2027-01-02T03:04:05+00:00"}},
		{"k:{a}:{b}", true, "si", []string{"k::1", "k:%25%3A:1"}, []string{"k:%3a:1", "k:%41:1", "k:%:1", "k:a:b:1", "k:\xff:1"}},
		{"page:{url}", false, "s", []string{"page:http://a/b", "page:", "page:a\nb"}, []string{"pages:a", "page:\xff"}},
		{"k:{a}:{b}:v1", false, "si", []string{"k:a:b:1:v1"}, []string{"k:a:b:v1", "k:a:1"}},
		{"k:{a|lower}", false, "s", []string{"k:é"}, []string{"k:É", "k:A"}},
		{"k:{a|md5}", false, "s", []string{"k:" + strings.Repeat("a", 32)}, []string{"k:a", "k:" + strings.Repeat("a", 32) + ":lock"}},
		{"settings", false, "", []string{"settings"}, []string{"settings:1"}},
		{"top10", true, "", []string{"top10"}, []string{"top100"}},
		{"unbound:{id}", true, "", nil, []string{"unbound:1", "unbound:"}},
		{"unbound:{id}", false, "", nil, []string{"unbound:1", "unbound:"}},
	} {
		keys := typedKeys(t, c.text, c.escape, c.types)
		for _, key := range slices.Concat(c.owned, c.others) {
			_, parsed := keys.Parse(key)
			if want := slices.Contains(c.owned, key); keys.Owns(key) != want || parsed != want {
				t.Errorf("%s (%s) and %q: owned %v, parsed %v", c.text, c.types, key, keys.Owns(key), parsed)
			}
		}
	}
}

func TestKeysFormatNothingOwnedFromBadFields(t *testing.T) {
	keys := typedKeys(t, "k:{a}", true, "b")
	for _, fields := range [][]string{nil, {"AA==", "AA=="}, {"abcdef"}} {
		if key := keys.Format(fields...); keys.Owns(key) {
			t.Errorf("%q gave %q", fields, key)
		}
	}
}

func TestKeysOverlap(t *testing.T) {
	for _, c := range []struct {
		a, aTypes, b, bTypes string
		want                 bool
	}{
		{"user:{id}", "i", "user:{id}:orders", "i", false},
		{"user:{id}", "i", "user:email:{email}", "s", false},
		{"user:{id}:orders", "i", "user:email:{email}", "s", false},
		{"user:{id}", "i", "users:{id}", "i", false},
		{"k:{a}", "i", "k:0{a}", "i", false},
		{"k:{a}", "d", "k:{a}", "w", false},
		{"k:{a}:x:{b}", "si", "k:{a}:y:{b}", "si", false},
		{"user:{id}", "i", "user:{id}", "", false},
		{"user:{id}", "i", "user:{id}", "i", true},
		{"user:{id}", "i", "user:{name}", "s", true},
		{"user:{id}", "i", "user:{uuid}", "b", true},
		{"user:{name}", "s", "user:{id}:orders", "i", true},
		{"user:{name}:orders", "s", "user:email:{email}", "s", true},
		{"k{a}", "i", "k1{a}", "i", true},
		{"k:{a}", "t", "k:{a}:{b}:{c}", "iii", true},
	} {
		a, b := typedKeys(t, c.a, true, c.aTypes), typedKeys(t, c.b, true, c.bTypes)
		if a.Overlaps(b) != c.want || b.Overlaps(a) != c.want {
			t.Errorf("%s (%s) and %s (%s): want %v", c.a, c.aTypes, c.b, c.bTypes, c.want)
		}
	}
}

func drawFieldText(t *rapid.T, kind Type) string {
	const clock, date = `\d\d:\d\d:\d\d(\.\d{1,6})?`, `\d{4}-\d\d-\d\d`
	switch kind {
	case Integer:
		return strconv.FormatInt(rapid.Int64().Draw(t, "integer"), 10)
	case Float:
		text, _ := AppendFloat(nil, rapid.Float64().Draw(t, "double"), 64)
		if rapid.Bool().Draw(t, "single") {
			text, _ = AppendFloat(nil, float64(rapid.Float32().Draw(t, "float")), 32)
		}
		return string(text)
	case Binary:
		return base64.StdEncoding.EncodeToString(rapid.SliceOfN(rapid.Byte(), 0, 5).Draw(t, "bytes"))
	}
	return rapid.StringMatching(map[Type]string{
		Decimal: `-?[1-9]\d{0,3}(\.\d\d)?|0\.\d\d`, Date: date, Time: `-?[1-8]?` + clock,
		DateTime: date + " " + clock, Timestamp: date + "T" + clock + "Z",
		Text: `([-:%.→xA1"\\\n]|%25|%3A|\pL){0,5}`, JSON: `"[a:%]{0,3}"|\[1\]`,
	}[kind]).Draw(t, "text")
}

// drawKeys returns keys that pass their checks.
func drawKeys(t *rapid.T, escape bool) *Keys {
	return rapid.Custom(func(t *rapid.T) *Keys {
		types := rapid.SliceOfN(rapid.SampledFrom([]Type(allTypes+"sssi")), 1, 3).Draw(t, "types")
		text := rapid.SampledFrom([]string{"k", "k:"}).Draw(t, "prefix")
		for range types {
			modifier := ""
			if !escape {
				modifier = rapid.SampledFrom([]string{"", "", "|lower", "|md5"}).Draw(t, "modifier")
			}
			suffix := rapid.SampledFrom([]string{":", "-", "::", ".", "%", "→", "x", "e", "a", "A", "Z", " ", "1", ""}).Draw(t, "suffix")
			text += fmt.Sprintf("{c%s}%s", modifier, suffix)
		}
		template, err := ParseTemplate(text, escape)
		if err != nil || template.Typed(types).Check() != nil {
			t.Skip("refused")
		}
		return template.Typed(types)
	}).Draw(t, "keys")
}

func drawKey(t *rapid.T, keys *Keys) (key string, fields []string) {
	for _, kind := range keys.types {
		fields = append(fields, drawFieldText(t, kind))
	}
	row, columns := keyRow(keys.types, fields)
	rendered, _ := keys.template.Append(nil, row, columns)
	return string(rendered), fields
}

// If Parse gives back each row's own fields, no two rows share a key.
func TestLoadedKeysGiveBackTheirFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := drawKeys(t, true)
		for range 20 {
			key, fields := drawKey(t, keys)
			if parsed, _ := keys.Parse(key); !slices.Equal(parsed, fields) || keys.Format(fields...) != key {
				t.Fatalf("%s: %q gave %q, which gave %q", keys.template, fields, key, parsed)
			}
		}
	})
}

func TestKeysOwnAllThatTheyRenderAndOverlapWithAnyOtherOwner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys, other := drawKeys(t, rapid.Bool().Draw(t, "escape")), drawKeys(t, rapid.Bool().Draw(t, "escape"))
		overlaps := keys.Overlaps(other)
		for range 20 {
			if key, _ := drawKey(t, keys); !keys.Owns(key) || other.Owns(key) && !overlaps {
				t.Fatalf("%q of %s: owned %v; overlaps %s %v", key, keys.template, keys.Owns(key), other.template, overlaps)
			}
		}
	})
}

// checkCanonical holds for any text: the scanner agrees with the expression that
// Overlaps reasons about, and what it accepts renders the same again.
func checkCanonical(t rapid.TB, keys *Keys, expression *regexp.Regexp, key string) {
	fields, ok := keys.Parse(key)
	if ok && keys.Format(fields...) != key {
		t.Fatalf("%s: %q gave %q, which gave %q", keys.template, key, fields, keys.Format(fields...))
	}
	if ok != expression.MatchString(key) && (ok || !slices.Contains(keys.types, Float) && strings.ToValidUTF8(key, "") == key) {
		t.Fatalf("%s (%s): %q parsed %v, unlike the expression", keys.template, keys.types, key, ok)
	}
}

func TestKeysAcceptOnlyCanonicalText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := drawKeys(t, true)
		expression := regexp.MustCompile(`\A` + keys.expression() + `\z`)
		for range 20 {
			key, _ := drawKey(t, keys)
			at := rapid.IntRange(0, len(key)).Draw(t, "at")
			end := min(at+rapid.IntRange(0, 2).Draw(t, "removed"), len(key))
			checkCanonical(t, keys, expression, key[:at]+rapid.StringMatching(`[-01.:%aA]{0,2}`).Draw(t, "added")+key[end:])
		}
	})
}

func FuzzKeys(f *testing.F) {
	f.Add("user:{id}", true, []byte{0}, "user:7")
	f.Add("k:{a}→{b}:{c}", true, []byte{3, 7, 4}, "k:%25%E2%86%92→2027-01-02 03:04:05.1:00ff")
	f.Add("k{a}-{b}-{c}Z", true, []byte{1, 6, 2}, "k-0.10--100:00:00-1e+21Z")
	f.Add("{{{a|lower}}}{b|md5}", false, []byte{3, 3}, "{a}900150983cd24fb0d6963f7d28e17f72")
	f.Fuzz(func(t *testing.T, text string, escape bool, choices []byte, key string) {
		template, err := ParseTemplate(text, escape)
		if err != nil || len(choices) < len(template.parts) {
			return
		}
		types := make([]Type, len(template.parts))
		for i := range types {
			types[i] = Type(allTypes[int(choices[i])%len(allTypes)])
			_, _ = (&Column{Type: types[i]}).Argument([]byte(key)) // it must not panic
		}
		keys := template.Typed(types)
		if keys.Owns(key) && !keys.Overlaps(keys) {
			t.Fatalf("%s does not overlap itself", text)
		}
		if escape && keys.Check() == nil {
			checkCanonical(t, keys, regexp.MustCompile(`\A`+keys.expression()+`\z`), key)
		}
	})
}
