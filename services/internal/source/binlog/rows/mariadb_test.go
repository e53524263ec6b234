package rows

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// The bytes in this file are as MariaDB 10.11 logged them.

func TestTypesOfMariaDB(t *testing.T) {
	for _, c := range []struct {
		known                      change.Column
		logged, parameters, stored string
		text                       string
	}{
		{change.Column{Type: change.UUID}, "fe", "fe10", "0e 123e4567e89b12d3a45642665544", "123e4567-e89b-12d3-a456-426655440000"},
		{change.Column{Type: change.INet4}, "fe", "fe04", "03 010203", "1.2.3.0"},
		{change.Column{Type: change.INet6}, "fe", "fe10", "10 00000000000000000000ffff01020304", "::ffff:1.2.3.4"},
		{change.Column{Type: change.JSON}, "fc", "04", "02000000 7b7d", "{}"},
		{change.Column{Type: change.VarChar, Length: 255, Charset: "latin1"}, "8d", "0001", "0400 00616263", "abc"},
		{change.Column{Type: change.Blob}, "8c", "02", "0800 89c8aba8181e0000", strings.Repeat("x", 200)},
		{change.Column{Type: change.Time}, "0b", "", "0875fe", "-10:11:12"},
		{change.Column{Type: change.Time, Scale: 3}, "0b", "", "00b1d81305", "-10:11:12.123"},
		{change.Column{Type: change.DateTime}, "0c", "", "45ece7335f120000", "2020-01-02 03:04:05"},
		{change.Column{Type: change.DateTime, Scale: 6}, "0c", "", "0101f350a161f580", "2020-01-02 03:04:05.123456"},
		{change.Column{Type: change.Timestamp}, "07", "", "a55d0d5e", "2020-01-02 03:04:05"},
		{change.Column{Type: change.Timestamp, Scale: 2}, "07", "", "5e0d5da50c", "2020-01-02 03:04:05.12"},
	} {
		plan, err := Compile(tableMapOf(t, c.logged, c.parameters, ""), true, &Known{Columns: []change.Column{c.known}})
		if err != nil {
			t.Fatalf("%s: %v", c.known.SQLType(), err)
		}
		var row change.Row
		image := unhex(t, "00"+c.stored)
		if _, n, err := whole(t, plan, change.Insert).Decode(new(change.Row), &row, image); err != nil || n != len(image) || string(row.Text) != c.text {
			t.Errorf("%s: got %q from %d bytes with error %v, want %q", c.known.SQLType(), row.Text, n, err, c.text)
		}
	}
}

func TestOldTimesNeedTheirScale(t *testing.T) {
	tableMap := tableMapOf(t, "0c", "", named)
	if _, err := Compile(tableMap, true, nil); !errors.Is(err, ErrNoMetadata) || !strings.Contains(err.Error(), "ALTER TABLE ... FORCE") {
		t.Errorf("MariaDB's gives %v", err)
	}
	if _, err := Compile(tableMap, false, nil); err != nil {
		t.Errorf("MySQL's, which has no fraction, gives %v", err)
	}
}

func TestCompressedValuesMustHaveTheirSize(t *testing.T) {
	plan, err := Compile(tableMapOf(t, "8c", "02", named+"03013f"), true, nil)
	if err != nil {
		t.Fatal(err)
	}
	image := unhex(t, "00 0800 89c8aba8181e0000")
	if got := whole(t, plan, change.Update).Inflation(slices.Concat(image, image)); got != 2*(200-8) {
		t.Errorf("two values of 200 bytes gain %d", got)
	}
	for _, stored := range []string{"0800 89c7aba8181e0000", "0800 89c9aba8181e0000", "0b00 8cffffffffaba8181e0000", "0800 19c8aba8181e0000", "0100 8c"} {
		if _, _, err := whole(t, plan, change.Insert).Decode(new(change.Row), new(change.Row), unhex(t, "00"+stored)); !errors.Is(err, errCompressed) {
			t.Errorf("%s gives %v", stored, err)
		}
	}
}

func TestHashColumnsAreHidden(t *testing.T) {
	// (a INT NOT NULL, t VARCHAR(10) NOT NULL, UNIQUE (t) USING HASH, UNIQUE (a))
	full := unhex(t, "016400 016300 03 030f08 02 2800 00 010140 02012d 0412 0161 0174 0d44425f524f575f484153485f31 080100")
	image := unhex(t, "f8 01000000 0161 4446020000000000")
	described, err := Compile(full, true, nil)
	if err != nil {
		t.Fatal(err)
	}
	known := knownOf(described)
	known.Hidden = 1
	bare, err := Compile(keepFields(full, nil), true, known)
	if err != nil {
		t.Fatal(err)
	}
	for _, plan := range []*Plan{described, bare} {
		var row change.Row
		_, n, err := whole(t, plan, change.Insert).Decode(new(change.Row), &row, image)
		if err != nil || n != len(image) || len(plan.Columns) != 2 || plan.Logged != 3 || row.Len() != 2 || string(row.Text) != "1a" {
			t.Errorf("got %q in %d cells from %d bytes, with error %v", row.Text, row.Len(), n, err)
		}
	}
	if _, err := Compile(keepFields(full, nil), true, &Known{Columns: known.Columns[:1], Hidden: 2}); !errors.Is(err, ErrMismatch) {
		t.Errorf("hiding a VARCHAR gives %v", err)
	}
}
