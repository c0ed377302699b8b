package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"
)

// scalar hands a value's expanded text to store. Empty text leaves the default.
// Errors do not quote the text, so none can show a secret.
func (v value) scalar(connection bool, store func(string) error) error {
	if v.node.Kind != yaml.ScalarNode {
		return v.errorf("expected a single value; put text that starts with { or [ in quotes")
	}
	text, err := expand(v.node.Value, connection)
	v.budget -= max(0, len(text)-len(v.node.Value))
	if text != "" && (err == nil || v.unused) {
		err = store(text)
	}
	// In an unused section, only a value that takes nothing from the environment can be judged.
	if err == nil || v.unused && text != v.node.Value {
		return nil
	}
	return v.errorf("%v", err)
}

// into is the setter of a single value, which parse gets without surrounding space.
func into[T any](target *T, parse func(string) (T, error)) setter {
	return func(v value) error {
		return v.scalar(false, func(text string) (err error) {
			*target, err = parse(strings.TrimSpace(text))
			return err
		})
	}
}

func secret(target *Secret) setter {
	return func(v value) error {
		return v.scalar(false, func(text string) error { *target = Secret(text); return nil })
	}
}

var comma = regexp.MustCompile(`\s*,\s*`)

// list is the setter of a YAML list, or of one value with commas between the items.
func list(target *[]string, parse func(string) (string, error)) setter {
	return func(v value) error {
		items, err := v.items()
		for _, item := range items {
			if err != nil {
				break
			}
			err = item.scalar(false, func(text string) error {
				parts := []string{text}
				if v.node.Kind == yaml.ScalarNode {
					parts = comma.Split(strings.TrimSpace(text), -1)
				}
				for _, part := range parts {
					parsed, err := parse(part)
					if err != nil {
						return err
					}
					*target = append(*target, parsed)
				}
				return nil
			})
		}
		return err
	}
}

var (
	yes = []string{"true", "yes", "on"}
	no  = []string{"false", "no", "off", "none"}
)

// is reports whether the value is one of the words, in any letter case.
func (v value) is(words ...string) bool {
	text, err := expand(v.node.Value, false)
	return err == nil && v.node.Kind == yaml.ScalarNode && slices.Contains(words, strings.ToLower(strings.TrimSpace(text)))
}

// zeroOn lets one of the words stand for the target's zero value.
func zeroOn[T any](target *T, set setter, words ...string) setter {
	return func(v value) error {
		if v.is(words...) {
			*target = *new(T)
			return nil
		}
		return set(v)
	}
}

// optional is into for a setting that can be switched off.
func optional[T any](target *T, parse func(string) (T, error)) setter {
	return zeroOn(target, into(target, parse), append([]string{"never", "0", "0s"}, no...)...)
}

func verbatim(text string) (string, error) { return text, nil }

func boolean(text string) (bool, error) {
	text = strings.ToLower(text)
	if !slices.Contains(yes, text) && !slices.Contains(no, text) {
		return false, errors.New("expected true or false")
	}
	return slices.Contains(yes, text), nil
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("expected one of %v", choices)
	}
}

func matching(pattern, expected string) func(string) (string, error) {
	return matchingUpTo(math.MaxInt, pattern, expected)
}

// matchingUpTo counts characters itself: a counted repeat of a Unicode class takes megabytes to compile, at every start.
func matchingUpTo(longest int, pattern, expected string) func(string) (string, error) {
	compiled := regexp.MustCompile(`^(?:` + pattern + `)$`)
	return func(text string) (string, error) {
		if utf8.RuneCountInString(text) > longest || !compiled.MatchString(text) {
			return "", errors.New("expected " + expected)
		}
		return text, nil
	}
}

func upTo[T int | int64](most T) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
		if err != nil || n < 1 || n > int64(most) {
			return 0, fmt.Errorf("expected a whole number from 1 to %d, in digits alone", most)
		}
		return T(n), nil
	}
}

var count = upTo(1_000_000_000)

var leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d`)

func duration(text string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 100 * 365 * 24 * time.Hour
	text = strings.ReplaceAll(text, " ", "")
	var days float64
	if m := leadingDays.FindStringSubmatch(strings.ToLower(text)); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64) // too large a number gives +Inf, which is refused below
		text = "0s" + text[len(m[0]):]
	}
	// M is left as it is, and so refused: it may mean months.
	rest, err := time.ParseDuration(strings.NewReplacer("MS", "ms", "S", "s", "H", "h").Replace(text))
	if total := days*float64(day) + float64(rest); err != nil || total < float64(time.Millisecond) || total > float64(longest) {
		return 0, errors.New("expected a duration from 1ms to 100 years, with a unit (ms, s, m, h or d), such as 30s or 1h30m")
	}
	return time.Duration(days*float64(day)) + rest, nil
}

var sizeWithUnit = regexp.MustCompile(`(?i)^\d+(\.\d+)? *[kmgt]i?b?$`)

func size(text string) (int64, error) {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || !sizeWithUnit.MatchString(text) || bytes == 0 || bytes > math.MaxInt64 {
		return 0, errors.New("expected a size with a unit (KiB, MiB, GiB, KB, MB or GB), such as 64MiB")
	}
	return int64(bytes), nil
}

// fraction reads 10% or 0.1.
func fraction(least, most float64) func(string) (float64, error) {
	return func(text string) (float64, error) {
		if number, percent := strings.CutSuffix(text, "%"); percent {
			text = strings.TrimSpace(number) + "e-2" // exact, where a division would round twice
		}
		f, err := strconv.ParseFloat(text, 64)
		if err == nil && f >= least && f <= most {
			return f, nil
		}
		return 0, fmt.Errorf("expected a percentage from %.4g%% to %.4g%%, with its %% sign", least*100, most*100)
	}
}

var hostName = regexp.MustCompile(`^[\pL\pN_.:%-]*$`)

func address(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || !hostName.MatchString(host) {
		return "", errors.New("expected host:port, such as 127.0.0.1:7000")
	}
	return text, nil
}

// Loopback reports whether only this machine can reach a listener at host:port.
func Loopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
