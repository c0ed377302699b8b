package scaffold

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/cachesync/cachesync/schema"
)

const head = `# Drafted by "cachesync init". Check it with "cachesync doctor", then start "cachesync run".
# docs/configuration.md describes every key.

mysql:
%s  dsn: %s

redis:
  url: ${REDIS_URL:-redis://127.0.0.1:6379}

# Changes pass in process. To send them through Kafka:
# kafka:
#   brokers: ["127.0.0.1:9092"]

# To let any Redis client read through to MySQL:
# gateway:
#   listen: 127.0.0.1:7379

# A change to a row deletes its key. Remove the caches that you do not need. A cache also takes:
#   mode: rewrite     store the changed row instead
#   format: opaque    if your application fills these keys in a format of its own
#   ttl: 24h          or never
#   filter: bloom     turn away keys that no row has, without asking MySQL
#   warm: on_start    fill Redis when the daemon starts
caches:
`

// YAML returns the file. It does not hold the password.
func (d *Draft) YAML() []byte {
	var out bytes.Buffer
	note, dsn := d.dsn()
	fmt.Fprintf(&out, head, note, dsn)
	for _, t := range d.Tables {
		if t.Skipped != "" {
			fmt.Fprintf(&out, "  # %s\n", oneLine(d.tableName(t.Name)+" is skipped: "+t.Skipped))
			continue
		}
		fmt.Fprintf(&out, "  %s:\n    table: %s\n    key: %s\n", scalar(t.Cache), scalar(d.tableName(t.Name)), scalar(t.Key))
		if t.Excluded != nil {
			columns := make([]string, len(t.Excluded))
			for i, column := range t.Excluded {
				columns[i] = scalar(column)
			}
			fmt.Fprintf(&out, "    exclude: [%s]  # secrets, to judge by name; check the other columns too\n", strings.Join(columns, ", "))
		}
	}
	return out.Bytes()
}

func (d *Draft) dsn() (note, dsn string) {
	if d.driver.Passwd == "" {
		return "", scalar(d.driver.FormatDSN())
	}
	driver := d.driver.Clone()
	driver.Passwd = "\x00" // no other part of a DSN can hold it
	dsn = strings.Replace(literal(driver.FormatDSN()), driver.Passwd, "${"+PasswordVariable+"}", 1)
	return "  # The password is not kept here: set " + PasswordVariable + " in the environment.\n", strconv.Quote(dsn)
}

var (
	plainWord = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	yamlWord  = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n)$`)
)

func (d *Draft) tableName(name schema.TableName) string {
	quote := func(identifier string) string {
		if plainWord.MatchString(identifier) {
			return identifier
		}
		return schema.Quote(identifier)
	}
	if name.DB == d.driver.DBName {
		return quote(name.Name)
	}
	return quote(name.DB) + "." + quote(name.Name)
}

// scalar relies on YAML's escapes between double quotes including all of Go's.
func scalar(text string) string {
	if plainWord.MatchString(text) && !yamlWord.MatchString(text) {
		return text
	}
	return strconv.Quote(literal(text))
}

// literal keeps text from being expanded as a variable.
func literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// oneLine keeps text within its comment.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
