package impact

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/charset"
)

// session is what a Query event's status variables say of the connection that ran it.
type session struct {
	flags     uint32
	sqlMode   uint64
	collation int      // of the client; 0 if not said
	databases []string // every one that the statement used, through views, triggers and routines too; nil if not said
}

// Codes of status variables.
const (
	statusFlags      = 0
	statusSQLMode    = 1
	statusCharset    = 4
	statusTimeZone   = 5
	statusCatalog    = 6
	statusInvoker    = 11
	statusUpdatedDBs = 12
)

const flagNoForeignKeyChecks = 1 << 26

// Bits of sql_mode.
const (
	modeANSIQuotes  = 1 << 2
	modeMSSQL       = 1 << 10
	modeNoBackslash = 1 << 20
)

// tooManyDatabases stands for the count of databases past 16, and when a table that was used is the parent of a foreign key.
const tooManyDatabases = 254

// statusSizes holds the size of each fixed-size variable that servers write before the ones that matter here.
var statusSizes = map[byte]int{statusFlags: 4, statusSQLMode: 8, 3: 4, statusCharset: 6, 7: 2, 8: 2, 9: 8, 10: 4}

// readSession reads up to the first variable whose size it does not know.
func readSession(vars []byte) (s session) {
	for len(vars) > 1 {
		code, value := vars[0], vars[1:]
		size := statusSizes[code]
		switch code {
		case statusTimeZone, statusCatalog:
			size = 1 + int(value[0])
		case statusInvoker:
			if size = 2 + int(value[0]); size <= len(value) {
				size += int(value[size-1])
			}
		case statusUpdatedDBs:
			if count := int(value[0]); count > 0 && count != tooManyDatabases && bytes.Count(value[1:], []byte{0}) >= count {
				s.databases = strings.Split(string(value[1:]), "\x00")[:count]
			}
		}
		if size == 0 || size > len(value) {
			break
		}
		switch code {
		case statusFlags:
			s.flags = binary.LittleEndian.Uint32(value)
		case statusSQLMode:
			s.sqlMode = binary.LittleEndian.Uint64(value)
		case statusCharset:
			s.collation = int(binary.LittleEndian.Uint16(value))
		}
		vars = value[size:]
	}
	return s
}

func (s session) dialect(mariaDB bool) dialect {
	return dialect{
		MariaDB:     mariaDB,
		ANSIQuotes:  s.sqlMode&modeANSIQuotes != 0,
		NoBackslash: s.sqlMode&modeNoBackslash != 0,
		Brackets:    mariaDB && s.sqlMode&modeMSSQL != 0,
	}
}

// encodingLabels holds the standard label of each character set whose MySQL name is not one.
var encodingLabels = map[string]string{"cp932": "sjis", "ujis": "euc-jp", "eucjpms": "euc-jp", "euckr": "euc-kr", "koi8r": "koi8-r", "koi8u": "koi8-u"}

// readings returns each thing that the text may say, in UTF-8, or none if it cannot be read. A client's
// text is in its character set, but text that the server wrote for it is UTF-8, and is not marked so.
func (s session) readings(text string) []string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return []string{text}
	}
	var readings []string
	if utf8.ValidString(text) {
		readings = append(readings, text)
	}
	collation, err := charset.GetCollationByID(s.collation)
	if err != nil {
		return readings
	}
	label := collation.CharsetName
	if strings.HasPrefix(label, "utf8") || label == "binary" {
		return []string{text} // its strings may hold any bytes
	}
	if standard, ok := encodingLabels[label]; ok {
		label = standard
	}
	encoding, _ := charset.Lookup(label)
	if encoding == nil {
		return nil
	}
	decoded, err := encoding.NewDecoder().String(text)
	if err != nil {
		return nil
	}
	return append(readings, decoded)
}
