package run_test

import (
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

func TestPasswordsMayHoldAnything(t *testing.T) {
	for written, want := range map[string]string{"p@ss": "p@ss", "a#b/c?d": "a#b/c?d", "$x:y z": "$x:y z", "a%40%25": "a@%", "a+b": "a+b", "": ""} {
		u, err := run.ParseURL("mysql://me:"+written+"@[::1]/db\r\n", "", "mysql", "3306")
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := u.User.Password(); got != want || u.User.Username() != "me" || u.Host != "[::1]:3306" || u.Path != "/db" {
			t.Errorf("%q gives %v", written, u)
		}
	}
}

func TestErrorsRepeatNoSecret(t *testing.T) {
	for _, raw := range []string{"me:secret@host", "http://me:secret@host", "mysql://me:secret", "mysql://me:secret@", "mysql://me:secret%zz@host"} {
		if _, err := run.ParseURL(raw, "", "mysql", "3306"); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", raw, err)
		}
	}
}
