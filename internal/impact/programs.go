package impact

import (
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// programs holds the visible views, routines and triggers, each as the names that its text mentions.
// The keys are in lower case. A view or routine whose text is hidden has no mentions.
type programs struct {
	complete bool // the user sees every one on the server, with its text
	views    bodies
	routines bodies
	triggers bodies // by table
}

type bodies map[schema.TableName][]schema.TableName

func readBodies(programs []source.Program) bodies {
	b := bodies{}
	for _, each := range programs {
		name := lower(each.Name)
		b[name] = append(b[name], bodyMentions(each.Name.DB, each.Text)...)
	}
	return b
}

// unquote leaves nothing in a text that could hide a name.
var unquote = strings.NewReplacer("`", "", `"`, "", "'", " ", "#", " ", "--", " ", "/*", " ")

// bodyMentions returns the names in a program's text. information_schema undoes the escapes in its
// strings, so where they end is not sure, and the text is read again as if it had none.
func bodyMentions(db, body string) []schema.TableName {
	d := dialect{ANSIQuotes: true}
	return slices.AppendSeq(slices.Collect(d.scan(body).mentions(db)), d.scan(unquote.Replace(body)).mentions(db))
}

// readBy returns the names, in lower case, that a cache's queries may read, with their databases
// as empty names, and whether they may read more through a view or a routine whose text is hidden.
func (p *programs) readBy(c *cache) (reads map[schema.TableName]bool, hidden bool) {
	reads = map[schema.TableName]bool{}
	for queue := slices.Clone(c.mentions); len(queue) > 0; queue = queue[1:] {
		name := lower(queue[0])
		if reads[name] {
			continue
		}
		reads[name], reads[schema.TableName{DB: name.DB}] = true, true
		for _, kind := range []bodies{p.views, p.routines} {
			mentions, exists := kind[name]
			hidden = hidden || exists && len(mentions) == 0
			queue = append(queue, mentions...)
		}
	}
	return reads, hidden
}

// reach follows a statement through programs. Whatever a trigger or a routine mentions counts as written.
type reach struct {
	programs *programs
	written  map[schema.TableName]bool // every name met, and whether it may be written
}

func (r *reach) visit(name schema.TableName, written bool) {
	if was, met := r.written[name]; met && (was || !written) || len(r.written) > maxNames {
		return
	}
	r.written[name] = written
	r.enter(name, written)
}

// enter visits what using a name sets off.
func (r *reach) enter(name schema.TableName, written bool) {
	key := lower(name)
	for _, next := range r.programs.views[key] {
		r.visit(next, written)
	}
	for _, next := range r.programs.routines[key] {
		r.visit(next, true)
	}
	if triggered := r.programs.triggers[key]; written && len(triggered) > 0 {
		r.visit(name, true) // a trigger can set any column of its own row
		for _, next := range triggered {
			r.visit(next, true)
		}
	}
}
