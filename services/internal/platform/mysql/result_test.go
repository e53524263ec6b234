package mysql

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

func packets(messages ...[]byte) (wire []byte) {
	for _, message := range messages {
		for size := MaxPacketSize; size == MaxPacketSize; message = message[size:] {
			size = min(len(message), MaxPacketSize)
			wire = append(binary.LittleEndian.AppendUint32(wire, uint32(size)), message[:size]...)
		}
	}
	return wire
}

func resultOf(wire []byte, capabilities string) (*Result, error) {
	r := newResult(capabilities)
	r.in.Reset(bytes.NewReader(wire))
	r.ended = false
	return r, r.skipColumns()
}

var endOfRows = []byte{gomysql.EOF_HEADER, 0, 0, 0, 0}

func TestResultsGiveRowsOfAnySize(t *testing.T) {
	rows := [][]byte{{NullCell, 0}}
	for _, size := range []int{resultBufferSize - 9, resultBufferSize - 8, MaxPacketSize - 5, MaxPacketSize + 1} {
		rows = append(rows, append(gomysql.PutLengthEncodedString(bytes.Repeat([]byte{'a'}, size)), NullCell))
	}
	for capabilities, header := range map[string][]byte{
		"CLIENT_DEPRECATE_EOF": packets([]byte{2}, []byte("a"), []byte("b")),
		"":                     packets([]byte{2}, []byte("a"), []byte("b"), endOfRows),
	} {
		wire := slices.Concat(header, packets(rows...), packets(endOfRows))
		r, err := resultOf(wire, capabilities)
		for _, want := range append(rows, nil) {
			var got []byte
			if err == nil {
				got, err = r.Next()
			}
			if err != nil || !bytes.Equal(got, want) || r.Ended() != (want == nil) {
				t.Fatalf("got %d bytes and %v, want %d", len(got), err, len(want))
			}
		}
		if r, _ = resultOf(wire, capabilities); r.Discard() != nil || r.in.Buffered() > 0 {
			t.Error("the rows were not all passed over")
		}
		if r, _ = resultOf(wire[:len(wire)-20], capabilities); r.Discard() == nil {
			t.Error("a result that is cut short passes for whole")
		}
	}
}

func FuzzResult(f *testing.F) {
	f.Add(packets([]byte{1}, []byte("a"), []byte("\x01b"), endOfRows))
	f.Add(packets([]byte("\xff\xd0\x0b#HY000too slow")))
	f.Fuzz(func(t *testing.T, wire []byte) {
		r, err := resultOf(wire, "CLIENT_DEPRECATE_EOF")
		if err == nil && r.Discard() == nil && !r.Ended() {
			t.Fatal("the result goes on")
		}
	})
}

func TestOwnedGTIDs(t *testing.T) {
	got := slices.Sorted(maps.Keys(parseOwned("a:1#10:7#11,\nb:tag:2#12,c:3#0:x:4#1")))
	if want := []string{"a:1", "a:7", "b:tag:2", "c:3", "c:x:4"}; !slices.Equal(got, want) || len(parseOwned("")) > 0 {
		t.Errorf("got %q, want %q", got, want)
	}
}
