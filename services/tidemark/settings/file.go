package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 4 << 20

type file struct {
	path      string
	variables map[string]string
	used      map[string]bool
}

func (f *file) load(path string, flags *pflag.FlagSet, blocks Blocks) error {
	f.path = path
	text, err := readFile(path)
	if err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return f.syntaxError(err)
	}
	var second yaml.Node
	if err := decoder.Decode(&second); err != nil && !errors.Is(err, io.EOF) {
		return f.syntaxError(err)
	} else if err == nil && !isEmpty(second.Content[0]) {
		return f.errorAt(&second, "a second document begins; remove the line ---")
	}
	if isEmpty(document.Content[0]) {
		return nil
	}
	return f.fill(document.Content[0], flags, blocks)
}

func readFile(path string) ([]byte, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	text, err := io.ReadAll(io.LimitReader(in, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	return text, err
}

func (f *file) syntaxError(err error) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(problem, "unknown anchor") { // its text would repeat the value, perhaps a password
		problem = "a value begins with *"
	}
	return fmt.Errorf("%s is not valid YAML: %s (indent with spaces, and quote values that begin with a symbol, as in '*.orders')", f.path, problem)
}

func (f *file) errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s, line %d: %w", f.path, node.Line, fmt.Errorf(format, args...))
}

func (f *file) fill(mapping *yaml.Node, flags *pflag.FlagSet, blocks Blocks) error {
	if mapping.Kind != yaml.MappingNode {
		return f.errorAt(mapping, "expected settings, each written as name: value")
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], resolve(pair[1])
		name := flagName(key.Value)
		flag := flags.Lookup(name)
		var err error
		switch {
		case seen[name]:
			err = f.errorAt(key, "%s is set twice", name)
		case blocks[name] != nil:
			err = f.fillBlocks(name, value, blocks[name])
		case flag == nil || name == FileFlag:
			names := slices.Concat(Names(flags), slices.Sorted(maps.Keys(blocks)))
			err = f.errorAt(key, "%.40q is not a setting here%s", key.Value, Suggest(name, names, strings.Clone))
		case !flag.Changed && !isEmpty(value):
			if err = f.fillFlag(flag, value); err != nil {
				err = f.errorAt(value, "%s: %w", name, err)
			}
		default:
			f.noteReferences(value)
		}
		if err != nil {
			return err
		}
		seen[name] = true
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isEmpty(node *yaml.Node) bool { return node.Tag == "!!null" && node.Value+node.Anchor == "" }

func (f *file) fillBlocks(name string, list *yaml.Node, next func() *pflag.FlagSet) error {
	if list.Kind != yaml.SequenceNode {
		return f.errorAt(list, "%s must be a list, with - before each entry", name)
	}
	for _, entry := range list.Content {
		if err := f.fill(resolve(entry), next(), nil); err != nil {
			return err
		}
	}
	return nil
}

// fillFlag takes one value, or for a list also a sequence, or a mapping as name=value.
func (f *file) fillFlag(flag *pflag.Flag, node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		value, err := f.expand(node)
		if err != nil {
			return err
		}
		return set(flag, value)
	}
	command, isCommand := flag.Value.(*Command)
	if _, isList := flag.Value.(*List); !isList && (!isCommand || node.Kind != yaml.SequenceNode) {
		return errors.New("takes one value; quote it if it begins with [ or {")
	}
	width := 1
	if node.Kind == yaml.MappingNode {
		width = 2
	}
	var values []string
	for parts := range slices.Chunk(node.Content, width) {
		texts := make([]string, len(parts))
		for i, part := range parts {
			var err error
			if texts[i], err = f.expand(resolve(part)); err != nil {
				return err
			}
		}
		values = append(values, strings.Join(texts, "="))
	}
	if isCommand {
		*command, values = values, nil
	}
	return set(flag, values...)
}

var reference = regexp.MustCompile(`\$\$\{|\$\{([^}]*)\}`)

// expand replaces ${VAR} and ${file:PATH}. It works on parsed values, so what
// they bring in is never read as YAML.
func (f *file) expand(node *yaml.Node) (string, error) {
	if node.Kind != yaml.ScalarNode {
		return "", errors.New("expected a plain value")
	}
	if !strings.HasPrefix(node.Tag, "!!") || node.Anchor != "" && node.Value == "" {
		return "", errors.New("quote a value that begins with ! or &")
	}
	var failure error
	expanded := reference.ReplaceAllStringFunc(node.Value, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name := match[2 : len(match)-1]
		if path, ok := strings.CutPrefix(name, "file:"); ok {
			secret, err := readFile(path)
			failure = errors.Join(failure, err)
			return strings.TrimRight(strings.TrimPrefix(string(secret), "\ufeff"), "\r\n")
		}
		f.used[name] = true
		value, ok := f.variables[name]
		if !ok {
			failure = errors.Join(failure, fmt.Errorf("the variable %s is not set (write $${ for a literal ${)", name))
		}
		return value
	})
	return expanded, failure
}

// noteReferences keeps the variables of an overridden setting from counting as misspelt.
func (f *file) noteReferences(node *yaml.Node) {
	for _, n := range append([]*yaml.Node{node}, node.Content...) {
		for _, match := range reference.FindAllStringSubmatch(n.Value, -1) {
			f.used[match[1]] = true
		}
	}
}
