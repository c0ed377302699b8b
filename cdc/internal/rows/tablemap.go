package rows

import (
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachesync/cachesync/schema"
)

var errNoMetadata = errors.New("the binlog does not name the columns: SET GLOBAL binlog_row_metadata = FULL")

var errBadTableMap = errors.New("malformed table map")

// maxColumns is the most that any server lets a table have.
const maxColumns = 4096

// Identify returns the name in the body of a table map event.
func Identify(tableMap []byte) (schema.TableName, error) {
	r := reader{data: tableMap}
	name := readName(&r)
	if r.failed {
		return schema.TableName{}, errBadTableMap
	}
	return name, nil
}

func readName(r *reader) schema.TableName {
	r.take(8) // the table's id, and flags
	db := r.take(r.fixed(1))
	r.take(1)
	name := r.take(r.fixed(1))
	r.take(1)
	return schema.TableName{DB: string(db), Name: string(name)}
}

// mapped is a column as the table map describes it.
type mapped struct {
	name      string
	code      byte // the type; for ENUM and SET the real one, not STRING
	length    int  // a string's most bytes, a length prefix's or other value's bytes, or a DECIMAL's digits
	scale     int
	unsigned  bool
	primary   bool
	collation uint64
	labels    [][]byte // in the column's character set
}

// parseTableMap does not use go-mysql, which misreads everything after one of
// MariaDB's COMPRESSED columns, and the character sets after a VECTOR.
func parseTableMap(body []byte, mariaDB bool) (schema.TableName, []mapped, error) {
	r := reader{data: body}
	name := readName(&r)
	codes := r.counted()
	sizes := reader{data: r.counted()}
	r.bitmap(len(codes)) // which columns may be NULL
	if r.failed || len(codes) == 0 || len(codes) > maxColumns {
		return name, nil, errBadTableMap
	}
	columns := make([]mapped, len(codes))
	for i, code := range codes {
		columns[i].readSize(code, &sizes)
	}
	named := false
	for r.more() {
		tag, field := byte(r.fixed(1)), reader{data: r.counted()}
		readOptional(columns, tag, &field, mariaDB)
		if field.failed {
			return name, nil, fmt.Errorf("%w: in optional field %d", errBadTableMap, tag)
		}
		named = named || tag == replication.TABLE_MAP_OPT_META_COLUMN_NAME
	}
	switch {
	case r.failed || sizes.failed || sizes.more():
		return name, nil, errBadTableMap
	case !named:
		return name, nil, errNoMetadata
	}
	return name, columns, nil
}

func (m *mapped) readSize(code byte, r *reader) {
	m.code = code
	switch code {
	case mysql.MYSQL_TYPE_STRING:
		// Two bits of the real type, inverted, are the top of the length.
		realType, low := r.fixed(1), r.fixed(1)
		m.code, m.length = byte(realType|0x30), int((^realType&0x30)<<4|low)
	case mysql.MYSQL_TYPE_VARCHAR, typeCompressedVarchar:
		m.length = int(r.fixed(2))
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		m.length, m.scale = int(r.fixed(1)), int(r.fixed(1))
	case mysql.MYSQL_TYPE_BIT:
		m.length = int((r.fixed(1)+7)/8 + r.fixed(1))
	case mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE, mysql.MYSQL_TYPE_BLOB, typeCompressedBlob,
		mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_VECTOR:
		m.length = int(r.fixed(1))
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_TIMESTAMP2:
		m.scale = int(r.fixed(1))
	}
}

// readOptional reads one optional field. Most list only the columns of one family.
func readOptional(columns []mapped, tag byte, r *reader, mariaDB bool) {
	hasCharset := func(code byte) bool { return isString(code) || mariaDB && code == mysql.MYSQL_TYPE_GEOMETRY }
	switch tag {
	case replication.TABLE_MAP_OPT_META_SIGNEDNESS:
		readSigns(family(columns, isNumber), r)
	case replication.TABLE_MAP_OPT_META_DEFAULT_CHARSET:
		readDefaultCollation(family(columns, hasCharset), r)
	case replication.TABLE_MAP_OPT_META_COLUMN_CHARSET:
		readCollations(family(columns, hasCharset), r)
	case replication.TABLE_MAP_OPT_META_ENUM_AND_SET_DEFAULT_CHARSET:
		readDefaultCollation(family(columns, hasLabels), r)
	case replication.TABLE_MAP_OPT_META_ENUM_AND_SET_COLUMN_CHARSET:
		readCollations(family(columns, hasLabels), r)
	case replication.TABLE_MAP_OPT_META_ENUM_STR_VALUE:
		readLabels(family(columns, func(code byte) bool { return code == mysql.MYSQL_TYPE_ENUM }), r)
	case replication.TABLE_MAP_OPT_META_SET_STR_VALUE:
		readLabels(family(columns, func(code byte) bool { return code == mysql.MYSQL_TYPE_SET }), r)
	case replication.TABLE_MAP_OPT_META_SIMPLE_PRIMARY_KEY, replication.TABLE_MAP_OPT_META_PRIMARY_KEY_WITH_PREFIX:
		readPrimaryKey(columns, tag == replication.TABLE_MAP_OPT_META_PRIMARY_KEY_WITH_PREFIX, r)
	case replication.TABLE_MAP_OPT_META_COLUMN_NAME:
		for i := range columns {
			columns[i].name = string(r.counted())
		}
	default:
		return
	}
	if r.more() { // the server's idea of the family is not ours, so nothing lines up
		r.fail()
	}
}

func family(columns []mapped, member func(code byte) bool) []*mapped {
	var members []*mapped
	for i := range columns {
		if member(columns[i].code) {
			members = append(members, &columns[i])
		}
	}
	return members
}

func isNumber(code byte) bool {
	switch code {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG,
		mysql.MYSQL_TYPE_YEAR, mysql.MYSQL_TYPE_NEWDECIMAL, mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE:
		return true
	}
	return false
}

func isString(code byte) bool {
	switch code {
	case mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_VECTOR,
		typeCompressedVarchar, typeCompressedBlob:
		return true
	}
	return false
}

func hasLabels(code byte) bool { return code == mysql.MYSQL_TYPE_ENUM || code == mysql.MYSQL_TYPE_SET }

func readSigns(numbers []*mapped, r *reader) {
	unsigned := r.bitmap(len(numbers))
	for i, m := range numbers {
		m.unsigned = unsigned.has(i ^ 7) // this bitmap alone starts at the top bit
	}
}

func readCollations(members []*mapped, r *reader) {
	for _, m := range members {
		m.collation = r.packed()
	}
}

// readDefaultCollation reads the commonest collation, then the exceptions.
func readDefaultCollation(members []*mapped, r *reader) {
	collation := r.packed()
	for _, m := range members {
		m.collation = collation
	}
	for r.more() {
		if i := r.packed(); i < uint64(len(members)) {
			members[i].collation = r.packed()
		} else {
			r.fail()
		}
	}
}

func readLabels(members []*mapped, r *reader) {
	for _, m := range members {
		for n := r.packed(); n > 0 && !r.failed; n-- {
			m.labels = append(m.labels, r.counted())
		}
	}
}

func readPrimaryKey(columns []mapped, withPrefix bool, r *reader) {
	for r.more() {
		if i := r.packed(); i < uint64(len(columns)) {
			columns[i].primary = true
		} else {
			r.fail()
		}
		if withPrefix {
			r.packed()
		}
	}
}
