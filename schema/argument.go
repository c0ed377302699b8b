package schema

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Placeholder returns what stands for the column's Argument in a statement.
func (c *Column) Placeholder() string {
	switch c.Type {
	case Decimal: // MySQL compares a decimal with a string as two doubles
		return fmt.Sprintf("CAST(? AS DECIMAL(%d,%d))", c.Precision, c.Scale)
	case Time: // MySQL takes a bare parameter for a time of day, and finds no negative one
		return fmt.Sprintf("CAST(CONVERT(? USING utf8mb4) AS TIME(%d))", c.Scale)
	default:
		return "?"
	}
}

// Argument turns a rendered value, as Row.Text gives it, into the argument for
// Placeholder on a connection with time_zone '+00:00' and utf8mb4. It refuses what
// the column cannot hold, with an error that does not repeat the value. What
// depends on sql_mode, such as a zero date, is left to the server, and so is the
// repertoire of a legacy character set.
func (c *Column) Argument(text []byte) (any, error) {
	argument, err := c.argument(string(text))
	if err != nil {
		return nil, fmt.Errorf("column %s takes %w", c.Name, err)
	}
	return argument, nil
}

func (c *Column) argument(text string) (any, error) {
	switch c.Type {
	case Integer:
		return c.integerArgument(text)
	case Decimal:
		return text, c.checkDecimal(text)
	case Float:
		return c.floatArgument(text)
	case Binary:
		return c.binaryArgument(text)
	case Date, DateTime, Timestamp:
		return c.dateArgument(text)
	case Time:
		return text, c.checkTime(text)
	case JSON:
		if !utf8.ValidString(text) || !json.Valid([]byte(text)) {
			return nil, errors.New("valid JSON")
		}
		return text, nil
	case Text:
	}
	return text, c.checkText(text)
}

func (c *Column) integerRange() (low int64, high uint64) {
	bits := 64
	switch c.DataType {
	case "bit":
		return 0, math.MaxUint64 >> (64 - c.Precision)
	case "tinyint":
		bits = 8
	case "smallint":
		bits = 16
	case "mediumint":
		bits = 24
	case "int":
		bits = 32
	}
	if c.Unsigned {
		return 0, math.MaxUint64 >> (64 - bits)
	}
	return math.MinInt64 >> (64 - bits), math.MaxInt64 >> (64 - bits)
}

func (c *Column) integerArgument(text string) (any, error) {
	if c.DataType == "year" {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && (n == 0 || 1901 <= n && n <= 2155) {
			return n, nil
		}
		return nil, errors.New("a year from 1901 to 2155, or 0")
	}
	low, high := c.integerRange()
	if low == 0 {
		if n, err := strconv.ParseUint(text, 10, 64); err == nil && n <= high {
			return n, nil
		}
	} else if n, err := strconv.ParseInt(text, 10, 64); err == nil && low <= n && n <= int64(high) {
		return n, nil
	}
	return nil, fmt.Errorf("a whole number from %d to %d", low, high)
}

var errNegative = errors.New("no negative number")

func (c *Column) checkDecimal(text string) error {
	whole, _, _ := strings.Cut(strings.TrimLeft(text, "-0"), ".")
	if scanFraction(text, scanWhole(text), len(text)) != len(text) || len(whole) > c.Precision-c.Scale || c.tooFine(text) {
		return fmt.Errorf("a number with at most %d digits before the point and %d after it", c.Precision-c.Scale, c.Scale)
	}
	if c.Unsigned && text[0] == '-' {
		return errNegative
	}
	return nil
}

// tooFine reports whether the column would round away some of the digits after the point.
func (c *Column) tooFine(text string) bool {
	_, fraction, _ := strings.Cut(text, ".")
	return len(strings.TrimRight(fraction, "0")) > c.Scale
}

func (c *Column) floatArgument(text string) (any, error) {
	bits := 64
	if c.DataType == "float" {
		bits = 32
	}
	n, err := strconv.ParseFloat(text, bits)
	switch {
	case err != nil || !json.Valid([]byte(text)): // ParseFloat also reads NaN, Inf and hex
		return nil, fmt.Errorf("a number in the range of a %s", strings.ToUpper(c.DataType))
	case c.Unsigned && n < 0:
		return nil, errNegative
	}
	return n, nil
}

func (c *Column) binaryArgument(text string) (any, error) {
	raw, err := base64.StdEncoding.DecodeString(text)
	switch {
	case err != nil:
		return nil, errors.New("Base64")
	case c.Length > 0 && int64(len(raw)) > c.Length:
		return nil, fmt.Errorf("at most %d bytes", c.Length)
	}
	return raw, nil
}

func (c *Column) dateArgument(text string) (any, error) {
	valid := scanField(text, c.Type, "") == len(text)
	if valid && c.Type == Timestamp {
		text = text[:len(dateForm)] + " " + text[len(dateForm)+1:len(text)-1]
		valid = isTimestamp(text)
	}
	if valid && text[5:7] <= "12" && text[8:10] <= "31" && !c.tooFine(text) &&
		(c.Type == Date || text[11:13] <= "23" && text[14:16] <= "59" && text[17:19] <= "59") {
		return text, nil
	}
	switch c.Type {
	case Date:
		return nil, errors.New("a date such as 2027-01-02")
	case Timestamp:
		return nil, fmt.Errorf("a time in UTC from 1970 on, such as 2027-01-02T03:04:05%sZ", c.exampleFraction())
	default:
		return nil, fmt.Errorf("a date and time such as 2027-01-02 03:04:05%s", c.exampleFraction())
	}
}

// isTimestamp allows the widest range of any server: MariaDB's seconds are unsigned.
func isTimestamp(text string) bool {
	at, err := time.Parse(time.DateTime, text)
	return err == nil && 0 <= at.Unix() && at.Unix() <= math.MaxUint32 || strings.Trim(text, "0-: .") == ""
}

func (c *Column) checkTime(text string) error {
	if scanTime(text) == len(text) && !c.tooFine(text) {
		hours, rest, _ := strings.Cut(text[skipMinus(text):], ":")
		if (len(hours) == 2 || hours <= "838") && rest[:2] <= "59" && rest[3:5] <= "59" {
			return nil
		}
	}
	return fmt.Errorf("a time of at most 838 hours, such as 03:04:05%s", c.exampleFraction())
}

func (c *Column) exampleFraction() string {
	return strings.TrimSuffix("."+strings.Repeat("0", c.Scale), ".")
}

func (c *Column) checkText(text string) error {
	switch {
	case !utf8.ValidString(text):
		return errors.New("UTF-8 text")
	case c.DataType == "enum" || c.DataType == "set":
		return c.checkLabels(text)
	case c.Length > 0 && int64(utf8.RuneCountInString(text)) > c.Length:
		return fmt.Errorf("at most %d characters", c.Length)
	}
	return nil
}

// checkLabels allows the empty text: it is the empty SET, and the ENUM that a lax sql_mode stores for a wrong label.
func (c *Column) checkLabels(text string) error {
	given := []string{text}
	if c.DataType == "set" {
		given = strings.Split(text, ",")
	}
	for _, label := range given {
		if text != "" && !slices.Contains(c.Labels, label) && !slices.Contains(c.Labels, strings.Map(asDescribed, label)) {
			return fmt.Errorf("only the labels %q", c.Labels)
		}
	}
	return nil
}

// asDescribed gives a label's character as information_schema shows it, in three bytes at most.
func asDescribed(r rune) rune {
	if utf8.RuneLen(r) == utf8.UTFMax {
		return '?'
	}
	return r
}
