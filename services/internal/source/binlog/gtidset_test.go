package binlog

import (
	"maps"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const someUUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562"

func checkRoundTrip(t interface{ Fatalf(string, ...any) }, set *GTIDSet) {
	again, err := ParseGTIDSet(set.String())
	if err != nil || again.String() != set.String() || !again.Contains(set) || !set.Contains(again) {
		t.Fatalf("%s reads back as %v: %v", set, again, err)
	}
}

// modelSet is a GTIDSet that lists every member.
type modelSet map[GTID]bool

func (m modelSet) add(g GTID) {
	for first := true; g.Number > 0 && (first || g.MariaDB); g.Number, first = g.Number-1, false {
		m[g] = true
	}
}

func (m modelSet) hasUpTo(g GTID) bool {
	for other := range m {
		if other == g || g.MariaDB && other.Domain == g.Domain && other.Number == g.Number {
			return true
		}
	}
	return false
}

func (m modelSet) subtract(other modelSet) {
	maps.DeleteFunc(m, func(g GTID, _ bool) bool { return other[g] })
	for g := range maps.Clone(m) {
		m.add(g)
	}
}

func TestGTIDSetsFollowTheirModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		origins := rapid.SampledFrom([][]GTID{
			{{}, {Tag: "a"}, {Server: [16]byte{1}, Tag: "b"}},
			{{MariaDB: true}, {MariaDB: true, ServerID: 2}, {MariaDB: true, Domain: 1, ServerID: 2}},
		}).Draw(t, "origins")
		var all []GTID
		for _, g := range origins {
			for g.Number = range 9 {
				all = append(all, g)
			}
		}
		sets, models := [2]*GTIDSet{{}, {}}, [2]modelSet{{}, {}}
		add := func(t *rapid.T) {
			for _, g := range rapid.SliceOfN(rapid.SampledFrom(all), 1, 8).Draw(t, "GTIDs") {
				sets[0].Add(g)
				models[0].add(g)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add, "add again": add,
			"swap":     func(*rapid.T) { sets[0], sets[1], models[0], models[1] = sets[1], sets[0], models[1], models[0] },
			"union":    func(*rapid.T) { sets[0].Union(sets[1]); maps.Copy(models[0], models[1]) },
			"subtract": func(*rapid.T) { sets[0].Subtract(sets[1]); models[0].subtract(models[1]) },
			"clone":    func(*rapid.T) { sets[1], models[1] = sets[0].Clone(), maps.Clone(models[0]) },
			"reset":    func(*rapid.T) { sets[0].Reset(); clear(models[0]) },
			"": func(t *rapid.T) {
				for i, set := range sets {
					model, other, contains, upTo := models[i], sets[1-i], true, true
					for _, g := range all {
						if set.Has(g) != model[g] || set.HasUpTo(g) != model.hasUpTo(g) {
							t.Fatalf("%s is wrong about %s", set, g)
						}
						if models[1-i][g] {
							contains, upTo = contains && model[g], upTo && model.hasUpTo(g)
						}
					}
					if set.Contains(other) != contains || set.ContainsUpTo(other) != upTo || set.Empty() != (len(model) == 0) {
						t.Fatalf("%s is wrong about %s", set, other)
					}
					checkRoundTrip(t, set)
				}
			},
		})
	})
}

func TestGTIDSetSpellings(t *testing.T) {
	for text, want := range map[string]string{
		" \n": "", "0-1-0": "",
		"U:7:1-3:4 ,\n U:B:2:a:1":        "U:1-4:7:a:1:b:2",
		`U:1,\nU:9223372036854775806`:    "U:1:9223372036854775806",
		"1-2-3, 0-7-9,\n0-1-5,0-1-4":     "0-1-5,0-7-9,1-2-3",
		"0-1-18446744073709551615,0-1-2": "0-1-18446744073709551615",
	} {
		set, err := ParseGTIDSet(strings.ReplaceAll(text, "U", strings.ToUpper(someUUID)))
		if err != nil || set.String() != strings.ReplaceAll(want, "U", someUUID) {
			t.Errorf("%q gave %v: %v", text, set, err)
		}
	}
	for text, want := range map[string]string{
		"U": "neither a colon", "binlog.000001:4": "UUID", "Uff:1": "UUID", "U:": "not a number", "U:0": "not a number", "U:5-3": "rising",
		"U:1-": "not a number", "U:9223372036854775807": "not a number", "U:tag": "no numbers", "U:t-g:1": "not a tag",
		"U:" + strings.Repeat("t", 33) + ":1": "not a tag", "0-1": "three numbers", "4294967296-1-1": "in range", "U:1,0-1-1": "mixes",
	} {
		if _, err := ParseGTIDSet(strings.ReplaceAll(text, "U", someUUID)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestParseGTID(t *testing.T) {
	for text, single := range map[string]bool{
		someUUID + ":5": true, someUUID + ":tag:5": true, "0-1-5": true,
		"": false, someUUID + ":1-2": false, someUUID + ":1:3": false, "0-1-5,0-1-6": false, "0-1-0": false,
	} {
		if g, err := ParseGTID(text); (err == nil) != single || single && g.String() != text {
			t.Errorf("%q gave %s and %v", text, g, err)
		}
	}
}

func TestAddingGTIDsDoesNotAllocate(t *testing.T) {
	var set GTIDSet
	allocations := testing.AllocsPerRun(10, func() {
		set.Reset()
		for n := uint64(1); n < 1000; n++ {
			set.Add(GTID{Server: [16]byte{2}, Number: n ^ 1})
			set.Add(GTID{Server: [16]byte{1}, Number: math.MaxInt32 - n})
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations for %s", allocations, &set)
	}
}

func FuzzGTIDSet(f *testing.F) {
	f.Add(someUUID+":1-5:9:tag:3", someUUID+":2-3")
	f.Add("0-1-5,1-2-3", "0-1-7")
	f.Fuzz(func(t *testing.T, a, b string) {
		set, err := ParseGTIDSet(a)
		other, otherErr := ParseGTIDSet(b)
		if err != nil || otherErr != nil {
			return
		}
		left := set.Clone()
		left.Subtract(other)
		checkRoundTrip(t, left)
		if left.Empty() != other.Contains(set) || !set.Contains(left) {
			t.Fatalf("%s less %s is %s", set, other, left)
		}
		if left.Union(other); !left.Contains(set) {
			t.Fatalf("%s lost some of %s", left, set)
		}
	})
}
