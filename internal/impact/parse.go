package impact

import (
	"strings"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's only stand-alone representation of literals

	"github.com/cachesync/cachesync/schema"
)

// maxParsed bounds the text given to the parser, whose tree takes about a hundred times as much memory.
const maxParsed = 64 << 10

// parse parses head followed by the rest of the scanner's text, without its comments and with its
// literals emptied. It returns nil for what the parser rejects and for what is too long.
func parse(head string, s scanner) (node ast.StmtNode) {
	var text strings.Builder
	text.WriteString(head)
	for ; s.Kind != end; s.next() {
		if text.Len()+len(s.Text) > maxParsed && s.Kind != literal {
			return nil
		}
		if s.Spaced {
			text.WriteByte(' ')
		}
		switch {
		case s.Kind == literal:
			text.WriteString("''")
		case s.Kind == quoted:
			text.WriteString(schema.Quote(s.Text))
		case s.IsDigits():
			text.WriteByte('1')
		default:
			text.WriteString(s.Text)
		}
	}
	defer func() {
		if recover() != nil { // the driver panics on literals that it does not implement
			node = nil
		}
	}()
	node, err := parser.New().ParseOneStmt(text.String(), "", "")
	if err != nil {
		return nil
	}
	return node
}

func resolve(name *ast.TableName, db string) schema.TableName {
	if name.Schema.O != "" {
		db = name.Schema.O
	}
	return schema.TableName{DB: db, Name: name.Name.O}
}
