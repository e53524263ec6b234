package mysql

import (
	"slices"
	"strings"
	"testing"
)

func TestAddressLists(t *testing.T) {
	for hosts, want := range map[string][]string{
		"a":                       {"a:3306"},
		"a:1,b":                   {"a:1", "b:3306"},
		"a:1, b:2/":               {"a:1", "b:2"},
		"[::1]:1,[2001:db8::2],c": {"[::1]:1", "[2001:db8::2]:3306", "c:3306"},
	} {
		cfg, err := ParseURL("mysql://me:p,w@x:1,y@"+hosts, "")
		if err != nil || !slices.Equal(cfg.Addresses, want) || cfg.Address != want[0] || cfg.User != "me" || cfg.Password != "p,w@x:1,y" {
			t.Errorf("%s gives %+v, %v", hosts, cfg, err)
		}
	}
}

func TestBadURLsRepeatNoSecret(t *testing.T) {
	for _, rest := range []string{
		"me:secret@a,", "me:secret@,a", "me:secret@a,,b", "me:secret@a,a:3306", "me:secret@a,b/shop", "me:secret@a:x,b", "me:secret@a,[::1",
		"me:secret@a,b:0", "me:secret@a:65536", "me:1,secret", ":secret@a,b", "me:x@secret:y,z",
		"me:secret@a,mysql://me:secret@b",
	} {
		if cfg, err := ParseURL("mysql://"+rest, ""); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %+v, %v", rest, cfg, err)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("mysql://me:p,w@a:1,[::1]:2")
	f.Fuzz(func(t *testing.T, raw string) {
		if cfg, err := ParseURL(raw, "given"); err == nil && (cfg.Address != cfg.Addresses[0] || cfg.Password != "given") {
			t.Errorf("got %+v", cfg)
		}
	})
}
