package resp

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var roomy = Limits{Bytes: 1 << 20, Args: 1000}

type ledger struct{ held, peak, most int }

func (l *ledger) Take(bytes int) bool {
	if l.most > 0 && l.held+bytes > l.most {
		return false
	}
	l.held += bytes
	l.peak = max(l.peak, l.held)
	return true
}

func (l *ledger) Give(bytes int) { l.held -= bytes }

// pieces delivers its input a little at a time.
type pieces struct {
	io.Reader
	size int
}

func (p pieces) Read(into []byte) (int, error) { return p.Reader.Read(into[:min(len(into), p.size)]) }

type failer interface{ Fatalf(string, ...any) }

// readAll returns the requests before the first error. It looks at each only when it must Fill, as a server may.
func readAll(t failer, input string, piece int, limits Limits, memory *ledger) (requests [][]string, err error) {
	r := NewReader(pieces{strings.NewReader(input), piece}, memory, limits)
	for err == nil {
		var arrived [][][]byte
		var args [][]byte
		for args, err = r.Next(); args != nil; args, err = r.Next() {
			arrived = append(arrived, append([][]byte{}, args...))
		}
		for _, args := range arrived {
			var request []string
			for _, arg := range args {
				request = append(request, string(arg))
			}
			requests = append(requests, request)
		}
		if err == nil {
			err = r.Fill()
		}
	}
	if r.Close(); memory.held != 0 {
		t.Fatalf("%d bytes are held after Close", memory.held)
	}
	return requests, err
}

func encode(requests [][]string) string {
	var encoded bytes.Buffer
	w := NewWriter(&encoded)
	for _, request := range requests {
		w.Array(len(request))
		for _, arg := range request {
			w.Text(arg)
		}
	}
	_ = w.Flush()
	return encoded.String()
}

var samples = []struct {
	input string
	want  [][]string
	err   string
}{
	{"*2\r\n$3\r\nGET\r\n$0\r\n\r\n", [][]string{{"GET", ""}}, "EOF"},
	{"*0\r\n\r\n \n*1\r\n$4\r\na\r\nb\r\n", [][]string{{"a\r\nb"}}, "EOF"},
	{"PING\r\n get \t k\nPING", [][]string{{"PING"}, {"get", "k"}}, "EOF"},
	{`a "b c\x41\n\"\xZZ" 'd\n\'' "" {"e":1}` + "\n", [][]string{{"a", "b cA\n\"xZZ", `d\n'`, "", `{"e":1}`}}, "EOF"},
	{"a \"b\n", nil, "unbalanced quotes"},
	{"a \"b\\\"\n", nil, "unbalanced quotes"},
	{"a 'b'c\n", nil, "unbalanced quotes"},
	{"PING\n*-1\r\n", [][]string{{"PING"}}, "invalid length"},
	{"*\r\n", nil, "invalid length"},
	{"*1\n", nil, "invalid length"},
	{"*1\r\n$-1\r\n", nil, "invalid length"},
	{"*1\r\n$9223372036854775807\r\n", nil, "invalid length"},
	{"*1\r\n:1\r\n", nil, `expected '$', got ':'`},
	{"*1\r\n$1\r\nab\r\n", nil, "longer than its stated length"},
	{"*1\r\n$999999999999999999\r\n", nil, "limited to 1048576 bytes"},
	{"*1001\r\n", nil, "limited to 1000 arguments"},
	{"POST / HTTP/1.1\r\nHost: a\r\n\r\nDEL k\r\n", nil, "an HTTP request"},
	{"HOST: a\r\nDEL k\r\n", nil, "an HTTP request"},
}

func TestSamples(t *testing.T) {
	for _, sample := range samples {
		for _, piece := range []int{1, 3, 1 << 20} {
			got, err := readAll(t, sample.input, piece, roomy, &ledger{})
			if !reflect.DeepEqual(got, sample.want) || !strings.Contains(err.Error(), sample.err) {
				t.Errorf("%q in pieces of %d: got %q and %v, want %q and %s", sample.input, piece, got, err, sample.want, sample.err)
			}
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	words := strings.Fields(strings.Repeat("word ", 10_000))
	for _, input := range []string{encode([][]string{words}), strings.Join(words, " ") + "\r\n"} {
		for limits, fits := range map[Limits]bool{
			{len(input), len(words)}:     true,
			{len(input) - 1, len(words)}: false,
			{len(input), len(words) - 1}: false,
		} {
			got, err := readAll(t, input+input, 1<<20, limits, &ledger{})
			if _, refused := errors.AsType[*ProtocolError](err); refused == fits || (len(got) == 2) != fits {
				t.Errorf("%.8q within %v: %d requests, then %v", input, limits, len(got), err)
			}
		}
	}
	if _, err := readAll(t, strings.Repeat("a", 2*roomy.Bytes), 1<<20, roomy, &ledger{}); !strings.Contains(err.Error(), "limited") {
		t.Errorf("a line without an end: %v", err)
	}
}

func TestAClaimTakesNoMemory(t *testing.T) {
	var memory ledger
	if _, err := readAll(t, "*1000\r\n$1000000\r\nabc", 100, roomy, &memory); !errors.Is(err, io.EOF) || memory.peak != 0 {
		t.Errorf("took %d bytes, and ended with %v", memory.peak, err)
	}
}

func TestRefusedMemory(t *testing.T) {
	for _, request := range [][]string{{strings.Repeat("a", 2*burstSize)}, make([]string, 100)} {
		if _, err := readAll(t, encode([][]string{request}), 1<<20, roomy, &ledger{most: 1000}); !errors.Is(err, ErrNoRoom) {
			t.Errorf("got %v, want %v", err, ErrNoRoom)
		}
	}
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	size := rapid.OneOf(rapid.IntRange(0, 20), rapid.IntRange(idleSize-20, idleSize), rapid.IntRange(burstSize-30, burstSize+5), rapid.Just(3*burstSize))
	arg := rapid.Custom(func(t *rapid.T) string {
		n := size.Draw(t, "size")
		return strings.Repeat(rapid.SampledFrom([]string{"ab", "\r\n", "*1", "$\x00"}).Draw(t, "filling"), n)[:n]
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.SliceOfN(arg, 1, 3), 1, 4).Draw(t, "requests")
		got, err := readAll(t, encode(want), rapid.IntRange(200, 4*burstSize).Draw(t, "piece"), roomy, &ledger{})
		if !errors.Is(err, io.EOF) || !reflect.DeepEqual(got, want) {
			t.Fatalf("read %d requests, which differ, then %v", len(got), err)
		}
	})
}

func TestAnErrorIsOneLine(t *testing.T) {
	var written bytes.Buffer
	w := NewWriter(&written)
	w.Error("ERR", "a\r\n+OK"+strings.Repeat("b", 2*burstSize))
	if _ = w.Flush(); !strings.HasPrefix(written.String(), "-ERR a  +OKb") || strings.Index(written.String(), crlf) != written.Len()-2 {
		t.Errorf("wrote %.40q", &written)
	}
}

// FuzzReader wants one result however the input is cut, within the limits, that survives being written again.
func FuzzReader(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.input, uint8(0))
	}
	limits := Limits{Bytes: 3 * burstSize, Args: 2 * idleArgs}
	f.Fuzz(func(t *testing.T, input string, piece uint8) {
		var memory ledger
		whole, wholeErr := readAll(t, input, len(input)+1, limits, &memory)
		cut, cutErr := readAll(t, input, int(piece)+1, limits, &memory)
		if !reflect.DeepEqual(whole, cut) || wholeErr.Error() != cutErr.Error() {
			t.Fatalf("whole: %q, %v; in pieces: %q, %v", whole, wholeErr, cut, cutErr)
		}
		if memory.peak > 3*len(input)+limits.Args*ArgSize {
			t.Fatalf("%d bytes of input took %d", len(input), memory.peak)
		}
		if again, _ := readAll(t, encode(whole), 1<<20, Limits{Bytes: roomy.Bytes, Args: limits.Args}, &memory); !reflect.DeepEqual(whole, again) {
			t.Fatalf("read %q, and after writing it %q", whole, again)
		}
	})
}
