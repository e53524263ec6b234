// Package settings fills flags from the environment and from a YAML file, in
// that order of precedence. A setting has one name in all three places, and a
// name that is none is an error.
package settings

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

const (
	prefix = "TIDEMARK_"
	// FileFlag is the flag that names the file.
	FileFlag = "config"
)

// Kubernetes adds these for every Service whose name begins with ours.
var serviceLink = regexp.MustCompile(`_(SERVICE_(HOST|PORT)(_.+)?|PORT(_\d+_.+)?)$`)

// Blocks handles the file's keys that hold a list of groups of settings. Each
// function returns the flags of one more group.
type Blocks map[string]func() *pflag.FlagSet

// Load sets every flag that the command line did not. environ is as os.Environ gives it.
func Load(flags *pflag.FlagSet, blocks Blocks, environ []string) error {
	variables := map[string]string{}
	var unknown []string
	for _, entry := range environ {
		variable, value, _ := strings.Cut(entry, "=")
		variables[variable] = value
		name, ours := strings.CutPrefix(variable, prefix)
		if !ours || serviceLink.MatchString(variable) {
			continue
		}
		if flag := flags.Lookup(flagName(name)); flag == nil {
			unknown = append(unknown, variable)
		} else if !flag.Changed && value != "" {
			if err := set(flag, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	f := &file{variables: variables, used: map[string]bool{}}
	if path := flags.Lookup(FileFlag).Value.String(); path != "" {
		if err := f.load(path, flags, blocks); err != nil {
			return err
		}
	}
	for _, variable := range unknown {
		if !f.used[variable] {
			spell := func(name string) string { return prefix + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
			return fmt.Errorf("the variable %s is not a setting%s", variable, Suggest(flagName(variable[len(prefix):]), Names(flags), spell))
		}
	}
	return nil
}

func flagName(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "-")) }

func set(flag *pflag.Flag, values ...string) error {
	flag.Changed = true
	for _, value := range values {
		if err := flag.Value.Set(value); err != nil {
			return err
		}
	}
	return nil
}

// Names lists the flags of a set.
func Names(flags *pflag.FlagSet) []string {
	var names []string
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

// Suggest returns the end of a message about a wrong name: the nearest of the
// right ones as spell writes it, or where to find them all.
func Suggest(wrong string, names []string, spell func(string) string) string {
	best, nearest := "", 3
	for _, name := range names {
		if distance := levenshtein.ComputeDistance(wrong, name); distance < nearest {
			best, nearest = name, distance
		}
	}
	if best == "" {
		return "; --help lists the settings"
	}
	return "; did you mean " + spell(best) + "?"
}
