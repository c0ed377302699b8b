package schema

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Stored returns a value as Row.Text would give it once MySQL had stored it: "1.5"
// becomes "1.50". It refuses all that Argument does, and what a strict server would.
// A date may also be given in RFC 3339, as encoders of JSON write one.
func (c *Column) Stored(text string) (string, error) {
	if c.Type == Date || c.Type == DateTime || c.Type == Timestamp {
		text = c.fromRFC3339(text)
	}
	argument, err := c.argument(text)
	if err == nil {
		text, err = c.stored(text, argument)
	}
	if err != nil {
		return "", fmt.Errorf("column %s takes %w", c.Name, err)
	}
	return text, nil
}

func (c *Column) stored(text string, argument any) (string, error) {
	switch value := argument.(type) {
	case int64:
		return strconv.FormatInt(value, 10), nil
	case uint64:
		return strconv.FormatUint(value, 10), nil
	case float64:
		return c.storedFloat(value), nil
	case []byte:
		if c.DataType == "binary" {
			value = append(value, make([]byte, int(c.Length)-len(value))...)
		}
		return base64.StdEncoding.EncodeToString(value), nil
	}
	switch c.Type {
	case Decimal:
		number, _ := new(big.Rat).SetString(text) // argument has checked it
		return number.FloatString(c.Scale), nil
	case Time:
		if strings.Trim(text, "-0:.") == "" {
			text = strings.TrimPrefix(text, "-")
		}
		return c.atScale(text), nil
	case Date, DateTime, Timestamp:
		return c.storedDate(text)
	case JSON:
		return string(appendStoredJSON(nil, []byte(text))), nil
	default:
		return c.storedText(text)
	}
}

func (c *Column) storedFloat(value float64) string {
	bits := 64
	if c.DataType == "float" {
		bits = 32
	}
	if c.Scale > 0 { // FLOAT(M,D)
		whole, unit := math.Floor(value), math.Pow10(c.Scale)
		value = whole + math.RoundToEven((value-whole)*unit)/unit
	}
	text, _ := AppendFloat(nil, value, bits) // argument has refused what is not finite
	return string(text)
}

// atScale gives seconds as many digits after the point as the column has.
func (c *Column) atScale(text string) string {
	whole, fraction, _ := strings.Cut(text, ".")
	return strings.TrimSuffix(whole+"."+(fraction + "000000")[:c.Scale], ".")
}

func (c *Column) fromRFC3339(text string) string {
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return text
	}
	layout := map[Type]string{Date: time.DateOnly, DateTime: time.DateTime + ".000000", Timestamp: "2006-01-02T15:04:05.000000Z"}[c.Type]
	switch {
	case at.IsZero(): // Go's zero time stands for MySQL's
		return strings.NewReplacer("1", "0").Replace(time.Time{}.Format(layout))
	case c.Type == Date:
		return at.Format(layout)
	}
	return at.UTC().Round(time.Duration(math.Pow10(9 - c.Scale))).Format(layout)
}

func (c *Column) storedDate(text string) (string, error) {
	day := text[:len(dateForm)]
	if _, err := time.Parse(time.DateOnly, day); err != nil && day[5:7] != "00" && day[8:] != "00" {
		return "", errors.New("a day that its month has")
	}
	if c.Type == Timestamp {
		return c.atScale(strings.TrimSuffix(text, "Z")) + "Z", nil
	}
	return c.atScale(text), nil
}

func (c *Column) storedText(text string) (string, error) {
	switch c.DataType {
	case "char":
		text = strings.TrimRight(text, " ")
	case "enum":
		if text == "" && !slices.Contains(c.Labels, "") {
			return "", fmt.Errorf("only the labels %q", c.Labels)
		}
	case "set":
		place := func(label string) int {
			return max(slices.Index(c.Labels, label), slices.Index(c.Labels, strings.Map(asDescribed, label)))
		}
		given := strings.Split(text, ",")
		slices.SortStableFunc(given, func(a, b string) int { return place(a) - place(b) })
		text = strings.Join(slices.Compact(given), ",")
	case "uuid":
		text = strings.ToLower(text)
	case "inet6":
		if address, err := netip.ParseAddr(text); err == nil {
			text = address.String()
		}
	case "tinytext", "text", "mediumtext":
		if strings.HasPrefix(c.Charset, "utf8") && int64(len(text)) > c.Length {
			return "", fmt.Errorf("at most %d bytes", c.Length)
		}
	}
	if strings.ContainsFunc(text, c.lacks) {
		return "", fmt.Errorf("only the characters of %s", c.Charset)
	}
	return text, nil
}

// lacks knows the common character sets. What another lacks, only the server can refuse.
func (c *Column) lacks(r rune) bool {
	switch c.Charset {
	case "ascii":
		return r >= utf8.RuneSelf
	case "utf8", "utf8mb3", "ucs2":
		return utf8.RuneLen(r) == utf8.UTFMax
	case "latin1": // cp1252, and the five control characters that it leaves out
		_, ok := charmap.Windows1252.EncodeRune(r)
		return !ok && !strings.ContainsRune("\u0081\u008d\u008f\u0090\u009d", r)
	}
	return false
}

// appendStoredJSON appends valid JSON in MySQL's order of members. Numbers stay as they were written.
func appendStoredJSON(dst, text []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var document any
	_ = decoder.Decode(&document) // it is valid
	return appendDocument(dst, document)
}

func appendDocument(dst []byte, document any) []byte {
	switch value := document.(type) {
	case nil:
		return append(dst, "null"...)
	case string:
		return AppendString(dst, []byte(value))
	case []any:
		dst = append(dst, '[')
		for _, item := range value {
			dst = append(appendDocument(dst, item), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']')
	case map[string]any:
		dst = append(dst, '{')
		for _, name := range slices.SortedFunc(maps.Keys(value), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }) {
			dst = append(appendDocument(append(AppendString(dst, []byte(name)), ':'), value[name]), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	default:
		return fmt.Append(dst, value)
	}
}
