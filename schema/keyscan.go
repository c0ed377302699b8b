package schema

import (
	"strconv"
	"strings"
)

// The forms of dates and times, in which 0 stands for any digit.
const (
	dateForm      = "0000-00-00"
	dateTimeForm  = "0000-00-00 00:00:00"
	timestampForm = "0000-00-00T00:00:00"
)

const (
	maxIntegerDigits  = 20
	maxFractionDigits = 6
)

// scanField returns the length of the longest value of the type that begins a
// key's text, or -1. It reads the language of fieldExpression, at a speed fit for
// every read of a cache.
func scanField(text string, kind Type, separator string) int {
	switch kind {
	case Integer:
		return scanInteger(text)
	case Decimal:
		return scanDecimal(text)
	case Float:
		return scanFloat(text)
	case Binary:
		return (len(text) - len(strings.TrimLeft(text, "0123456789abcdef"))) &^ 1
	case Date:
		return scanForm(text, 0, dateForm)
	case Time:
		return scanTime(text)
	case DateTime:
		return scanFraction(text, scanForm(text, 0, dateTimeForm), maxFractionDigits)
	case Timestamp:
		return scanForm(text, scanFraction(text, scanForm(text, 0, timestampForm), maxFractionDigits), "Z")
	case Text, JSON:
	}
	if separator == "" {
		return len(text)
	}
	return scanEscaped(text, separator)
}

// continuations returns the characters, other than digits, that can carry on a whole value of the type.
func continuations(kind Type) string {
	switch kind {
	case Decimal, Time, DateTime:
		return "."
	case Float:
		return ".e"
	case Binary:
		return "abcdef"
	case Text, JSON:
		return "%ABCDEF" // escapes are made of these
	case Integer, Date, Timestamp:
	}
	return ""
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func skipDigits(text string, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

func skipMinus(text string) int {
	if strings.HasPrefix(text, "-") {
		return 1
	}
	return 0
}

// scanWhole reads a sign and digits with no leading zero.
func scanWhole(text string) int {
	start := skipMinus(text)
	end := skipDigits(text, start)
	if end == start || text[start] == '0' && end > start+1 {
		return -1
	}
	return end
}

func scanInteger(text string) int {
	end := scanWhole(text)
	if end < 0 || end-skipMinus(text) > maxIntegerDigits || text[:end] == "-0" {
		return -1
	}
	return end
}

func scanDecimal(text string) int {
	end := scanFraction(text, scanWhole(text), len(text))
	if end < 0 || text[0] == '-' && strings.Trim(text[:end], "-0.") == "" {
		return -1
	}
	return end
}

// scanFloat is stricter than an expression can be: of all the ways to write a number, one is rendered.
func scanFloat(text string) int {
	end := scanFraction(text, scanWhole(text), len(text))
	if digits := max(scanForm(text, end, "e+0"), scanForm(text, end, "e-0")); digits > 0 {
		end = skipDigits(text, digits)
	}
	if end < 0 {
		return -1
	}
	var room [32]byte
	n, _ := strconv.ParseFloat(text[:end], 64) // out of range it is infinite, which has no rendering
	if rendered, _ := AppendFloat(room[:0], n, 64); string(rendered) != text[:end] {
		return -1
	}
	return end
}

func scanTime(text string) int {
	start := skipMinus(text)
	end := scanForm(text, start, "00:00:00")
	if end < 0 && !strings.HasPrefix(text[start:], "0") {
		end = scanForm(text, start, "000:00:00")
	}
	return scanFraction(text, end, maxFractionDigits)
}

// scanForm and scanFraction go on from at, and pass on a failure before it.
func scanForm(text string, at int, form string) int {
	if at < 0 || len(text)-at < len(form) {
		return -1
	}
	for i := range len(form) {
		if c := text[at+i]; c != form[i] && (form[i] != '0' || !isDigit(c)) {
			return -1
		}
	}
	return at + len(form)
}

func scanFraction(text string, at, maxDigits int) int {
	if scanForm(text, at, ".0") < 0 {
		return at
	}
	return min(skipDigits(text, at+1), at+1+maxDigits)
}

// scanEscaped reads text up to its separator, in which only % and the separator are escaped.
func scanEscaped(text, separator string) int {
	end := strings.Index(text, separator)
	if end < 0 {
		return -1
	}
	var room [12]byte
	escaped := appendPercent(room[:0], separator)
	for rest := text[:end]; ; rest = rest[1:] {
		at := strings.IndexByte(rest, '%')
		switch {
		case at < 0:
			return end
		case strings.HasPrefix(rest[at:], "%25"):
			rest = rest[at:]
		case strings.HasPrefix(rest[at:], string(escaped)):
			rest = rest[at+len(escaped)-1:]
		default:
			return -1
		}
	}
}
