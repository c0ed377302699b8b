package source

import (
	"database/sql"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// columnFields is what scanColumn reads from information_schema.COLUMNS. Where there
// is no default, MariaDB gives the word NULL.
const columnFields = `TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, LOWER(DATA_TYPE), COLUMN_TYPE, IS_NULLABLE = 'YES',
	COALESCE(CHARACTER_MAXIMUM_LENGTH, 0), COALESCE(NUMERIC_PRECISION, 0), COALESCE(NUMERIC_SCALE, DATETIME_PRECISION, 0),
	COALESCE(CHARACTER_SET_NAME, ''), COALESCE(COLLATION_NAME, ''),
	COLUMN_DEFAULT IS NOT NULL /*M! AND COLUMN_DEFAULT <> 'NULL' */, UPPER(EXTRA), COALESCE(GENERATION_EXPRESSION, '')`

type listedColumn struct {
	schema.Column
	table  schema.TableName
	rowEnd bool
}

func scanColumn(rows *sql.Rows) (listedColumn, error) {
	var c listedColumn
	var declared, extra, expression string
	err := rows.Scan(&c.table.DB, &c.table.Name, &c.Name, &c.DataType, &declared, &c.Nullable,
		&c.Length, &c.Precision, &c.Scale, &c.Charset, &c.Collation, &c.HasDefault, &extra, &expression)
	c.Type = schema.TypeOf(c.DataType)
	if c.DataType == "enum" || c.DataType == "set" {
		c.Labels = parseLabels(declared)
	} else {
		c.Unsigned = strings.Contains(declared, " unsigned")
	}
	if declared == "year(2)" {
		c.Precision = 2
	}
	c.AutoIncrement = strings.Contains(extra, "AUTO_INCREMENT")
	c.Invisible = strings.Contains(extra, "INVISIBLE")
	c.Generated = expression != ""
	c.rowEnd = expression == "ROW END"
	return c, err
}

// parseLabels reads the quoted labels in the declaration of an ENUM or a SET.
func parseLabels(declared string) []string {
	var labels []string
	var label []byte
	quoted := false
	for i := 0; i < len(declared); i++ {
		c, more := declared[i], i+1 < len(declared)
		switch {
		case !quoted:
			quoted = c == '\''
		case c == '\\' && more:
			i++
			label = append(label, unescape(declared[i]))
		case c != '\'':
			label = append(label, c)
		case more && declared[i+1] == '\'':
			i++
			label = append(label, c)
		default:
			labels, label, quoted = append(labels, string(label)), nil, false
		}
	}
	return labels
}

func unescape(c byte) byte {
	if i := strings.IndexByte("0nrZ", c); i >= 0 {
		return "\x00\n\r\x1a"[i]
	}
	return c
}
