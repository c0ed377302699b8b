package harness

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math/big"
	"reflect"
	"strconv"
	"strings"
)

// column knows what one column should look like in Redis. MySQL does most of the rendering, so that this
// shares no reasoning with the product's.
type column struct {
	name string
	kind kind
}

type kind int

const (
	text kind = iota
	integer
	decimal
	float
	double
	timestamp
	blob
	jsonValue
)

func kindOf(dataType string) kind {
	for kind, types := range map[kind]string{
		integer:   "tinyint smallint mediumint int bigint year bit",
		decimal:   "decimal",
		float:     "float",
		double:    "double",
		timestamp: "timestamp",
		jsonValue: "json",
		blob: "binary varbinary tinyblob blob mediumblob longblob vector geometry point linestring polygon " +
			"multipoint multilinestring multipolygon geomcollection geometrycollection",
	} {
		if strings.Contains(" "+types+" ", " "+dataType+" ") {
			return kind
		}
	}
	return text
}

func quote(identifier string) string { return "`" + strings.ReplaceAll(identifier, "`", "``") + "`" }

// expression selects the column, in a session whose time zone is UTC.
func (c column) expression() string {
	name := quote(c.name)
	switch c.kind {
	case integer, decimal:
		return "CAST(" + name + " + 0 AS CHAR)" // The sum has no ZEROFILL.
	case float, double:
		return "CAST(" + name + " + 0e0 AS CHAR)" // The sum is not rounded.
	case timestamp:
		return "CONCAT(REPLACE(" + name + ", ' ', 'T'), 'Z')"
	case blob:
		return name
	default:
		return "CAST(" + name + " AS CHAR CHARACTER SET utf8mb4)"
	}
}

func (c column) float(text []byte) (any, error) {
	if c.kind == double {
		return strconv.ParseFloat(string(text), 64)
	}
	f, err := strconv.ParseFloat(string(text), 32)
	return float32(f), err
}

// field is the selected value as a hash holds it.
func (c column) field(selected []byte) []byte {
	switch c.kind {
	case blob:
		return base64.StdEncoding.AppendEncode(nil, selected)
	case float, double:
		f, _ := c.float(selected)
		return marshal(f)
	case jsonValue:
		var compact bytes.Buffer
		_ = json.Compact(&compact, selected) // MySQL's JSON is valid.
		return compact.Bytes()
	default:
		return selected
	}
}

// inKey is the selected value as a key holds it, before any escaping.
func (c column) inKey(selected []byte) string {
	if c.kind == blob {
		return hex.EncodeToString(selected)
	}
	return string(c.field(selected))
}

func (c column) quoted() bool {
	return c.kind != integer && c.kind != float && c.kind != double && c.kind != jsonValue
}

// json is the selected value, nil for NULL, as a member of a JSON object.
func (c column) json(selected []byte) []byte {
	switch {
	case selected == nil:
		return []byte("null")
	case c.quoted():
		return marshal(string(c.field(selected)))
	default:
		return c.field(selected)
	}
}

// same compares two fields. Floats and JSON can be spelled in more than one way.
func (c column) same(a, b []byte) bool {
	switch {
	case bytes.Equal(a, b):
		return true
	case c.kind == float || c.kind == double:
		x, errA := c.float(a)
		y, errB := c.float(b)
		return errA == nil && errB == nil && x == y
	default:
		return c.kind == jsonValue && sameJSON(a, b)
	}
}

func marshal(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Strings and finite numbers cannot fail.
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

func sameJSON(a, b []byte) bool {
	return json.Valid(a) && json.Valid(b) && reflect.DeepEqual(tokens(a), tokens(b))
}

// tokens lists valid JSON's tokens, with each number in lowest terms.
func tokens(data []byte) (list []json.Token) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return list
		}
		if number, ok := token.(json.Number); ok {
			if exact, ok := new(big.Rat).SetString(string(number)); ok {
				token = json.Number(exact.String())
			}
		}
		list = append(list, token)
	}
}
