package settings_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// load returns the settings that are set, as name=value.
func load(t *testing.T, yaml string, environ []string, args ...string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"config.yaml": strings.ReplaceAll(yaml, "DIR", dir), "secret": "s3: #cret\r\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	sets := []*pflag.FlagSet{}
	next := func() *pflag.FlagSet {
		f := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.String("pass-word", "", "")
		f.Var(new(settings.List), "include", "")
		f.Var(new(settings.Duration), "retention", "")
		sets = append(sets, f)
		return f
	}
	flags := next()
	flags.String(settings.FileFlag, filepath.Join(dir, "config.yaml"), "")
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	err := settings.Load(flags, settings.Blocks{"sources": next}, environ)
	var found []string
	for _, set := range sets {
		set.VisitAll(func(f *pflag.Flag) {
			if f.Changed {
				found = append(found, fmt.Sprintf("%s=%s", f.Name, f.Value))
			}
		})
	}
	return strings.Join(found, " "), err
}

func TestFlagsComeBeforeVariablesAndVariablesBeforeTheFile(t *testing.T) {
	got, err := load(t, "include: [file]\npass-word: ${TIDEMARK_MINE}\nretention: 3d",
		[]string{"TIDEMARK_INCLUDE=variable", "TIDEMARK_PASS_WORD=variable", "TIDEMARK_MINE=x", "TIDEMARK_CAPTURE_SERVICE_HOST=x", "TIDEMARK_PORT_8080_TCP=x"},
		"--include", "flag")
	if want := "include=flag pass-word=variable retention=3d"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	for yaml, want := range map[string]string{
		"":                 "",
		"# nothing\n---\n": "",
		"include:\n":       "",
		"\ufeffinclude: a.*\r\nRetention: 36h\r\n":           "include=a.* retention=36h0m0s",
		"include: a.*, b.*\n---\n":                           "include=a.*,b.*",
		"include:\n  - a.*\n  - '*.b'\n":                     "include=a.*,*.b",
		"include: {b: 2d, a: 1d}":                            "include=b=2d,a=1d",
		"pass_word: 007":                                     "pass-word=007",
		"pass-word: null":                                    "pass-word=null",
		"pass-word: a$b$${c}":                                "pass-word=a$b${c}",
		"pass-word: ${ODD}":                                  "pass-word=x: [${y}",
		"pass-word: ${file:DIR/secret}":                      "pass-word=s3: #cret",
		"sources:\n- include: &same [a.*]\n- include: *same": "include=a.* include=a.*",
	} {
		if got, err := load(t, yaml, []string{"ODD=x: [${y}"}); err != nil || got != want {
			t.Errorf("%q gives %q, %v; want %q", yaml, got, err, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for yaml, want := range map[string]string{
		"inclde: a":                      "line 1: \"inclde\" is not a setting here; did you mean include?",
		"sources:\n- pasword: a":         "line 2: \"pasword\" is not a setting here; did you mean pass-word?",
		"include: a\ninclude: b":         "line 2: include is set twice",
		"retention: 30":                  "with its unit",
		"retention: 60000d":              "from 1s to",
		"retention: [1d]":                "takes one value",
		"pass-word: ${UNSET}":            "UNSET is not set",
		"pass-word: ${file:DIR/no}":      "no such file",
		"pass-word: *secret":             "quote values",
		"pass-word: !secret":             "quote a value",
		"pass-word: &secret":             "quote a value",
		"include:\n\t- a":                "indent with spaces",
		"include=a":                      "name: value",
		"sources: {include: a}":          "must be a list",
		"include: a\n---\nretention: 1d": "second document",
	} {
		if _, err := load(t, yaml, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v; want %q", yaml, err, want)
		}
	}
}
