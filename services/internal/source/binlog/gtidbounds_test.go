package binlog

import "testing"

func TestSpanIntersectAndUpTo(t *testing.T) {
	const a, b = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa", "bbbbbbbb-bbbb-bbbb-bbbb-bbbbbbbbbbbb"
	set := func(text string) *GTIDSet {
		s, err := ParseGTIDSet(text)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	span := func(s *GTIDSet, text string) *GTIDSet {
		g, err := ParseGTID(text)
		if err != nil {
			t.Fatal(err)
		}
		s.Span(g)
		return s
	}
	intersect := func(s, other *GTIDSet) *GTIDSet {
		s.Intersect(other)
		return s
	}
	for got, want := range map[*GTIDSet]string{
		span(set(a+":5"), a+":9"):                             a + ":5-9",
		span(set(a+":5-6"), b+":2"):                           a + ":5-6," + b + ":2",
		intersect(set(a+":1-9,"+b+":1"), set(a+":2-3:8-20")):  a + ":2-3:8-9",
		intersect(set("0-1-100,0-2-5"), set("0-1-95,1-2-50")): "0-1-95",
		set("0-1-10,0-2-120,1-1-3").UpTo(set("0-3-95")):       "0-1-10,0-2-95",
		set(a + ":1-5").UpTo(set(a + ":9")):                   "",
	} {
		if got.String() != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
