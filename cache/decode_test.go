package cache

import (
	"database/sql"
	"encoding/json"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/internal/testserver"
)

func decodeText[T any](text string) (value T, err error) {
	err = decodeInto(&value, []byte(text), valueDecoder(reflect.TypeFor[T]()), false)
	return value, err
}

type Audit struct{ CreatedAt time.Time }

type everything struct {
	*Audit
	user
	Name    string `json:"full_name,omitempty"`
	Secret  string `json:"-"`
	Small   int8
	Count   *uint
	Zip     string
	Active  bool
	Born    time.Time
	Score   sql.Null[float32]
	Missing sql.NullString
	Addr    netip.Addr
	Tags    []string
	Extra   map[string]any
}

const everythingJSON = `{"created_at":"2027-01-02 03:04:05.5","id":7,"full_name":"A \"B\"","secret":"x","small":-128,"count":3,"zip":1234,
	"active":2,"born":"0000-00-00","score":"1.50","missing":null,"addr":"10.0.0.1","tags":["a"],"extra":{"n":9007199254740993},"other":[{}]}`

func TestDecode(t *testing.T) {
	got, err := decodeText[[]everything]("[" + everythingJSON + "]")
	testserver.Must(t, err)
	equal(t, got, []everything{{
		Audit: &Audit{time.Date(2027, 1, 2, 3, 4, 5, 5e8, time.UTC)}, user: user{ID: 7}, Name: `A "B"`, Small: -128, Count: new(uint(3)),
		Zip: "1234", Active: true, Score: sql.Null[float32]{V: 1.5, Valid: true}, Addr: netip.MustParseAddr("10.0.0.1"),
		Tags: []string{"a"}, Extra: map[string]any{"n": json.Number("9007199254740993")},
	}})
}

func TestADecodeErrorNamesTheColumnAndNotTheValue(t *testing.T) {
	for column, value := range map[string]string{"small": "4242", "count": "-4242", "born": `"4242-00-00"`, "addr": `"4242"`, "tags": "[4242]"} {
		_, err := decodeText[everything](`{"` + column + `":` + value + "}")
		if err == nil || !strings.Contains(err.Error(), "column "+column) || strings.Contains(err.Error(), "4242") {
			t.Errorf("%s: %v", column, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(everythingJSON))
	decode := valueDecoder(reflect.TypeFor[everything]())
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second everything
		own := append([]byte{}, text...)
		if decodeInto(&first, own, decode, false) == nil {
			clear(own) // a value shares nothing with its text
			testserver.Must(t, decodeInto(&second, text, decode, false))
			if first.Score.V == first.Score.V { // NaN equals nothing
				equal(t, first, second)
			}
		}
	})
}

func TestCloner(t *testing.T) {
	type row struct {
		At    time.Time
		Lists [][]*string
	}
	original := row{time.Now(), [][]*string{{new("a"), nil}, nil}}
	clone, ok := clonerOf(reflect.TypeFor[row](), nil)
	own := original
	clone(reflect.ValueOf(&own).Elem())
	equal(t, own, original)
	if *own.Lists[0][0] = "b"; !ok || *original.Lists[0][0] != "a" {
		t.Fatal("the copy shares memory")
	}

	type tree struct{ Children []tree }
	for _, value := range []any{tree{}, big.Int{}, []any{}, [1]*int{}} {
		if _, ok := clonerOf(reflect.TypeOf(value), nil); ok {
			t.Errorf("%T cannot be copied safely", value)
		}
	}
}
