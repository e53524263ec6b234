package settings

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Command is a flag for a program and its arguments. One text is split at spaces;
// a list in the file is taken word for word.
type Command []string

// Set implements pflag.Value.
func (c *Command) Set(text string) error {
	if strings.ContainsAny(text, "'\"|;&<>`$") {
		return errors.New("no shell reads a command, so its quotes and symbols would mean nothing: write it as a list in the file, or put it in a script")
	}
	*c = strings.Fields(text)
	return nil
}

func (c *Command) String() string { return strings.Join(*c, " ") }

// Type implements pflag.Value.
func (*Command) Type() string { return "command" }

// Size is a flag for a number of bytes, which may be in KiB or MiB.
type Size int

// Set implements pflag.Value.
func (s *Size) Set(text string) error {
	digits := strings.TrimRight(text, "KMiB ")
	count, err := strconv.ParseUint(digits, 10, 31)
	unit := map[string]Size{"": 1, "B": 1, "KiB": 1 << 10, "MiB": 1 << 20}[strings.TrimSpace(text[len(digits):])]
	if err != nil || unit == 0 {
		return fmt.Errorf("%q must be a number of bytes, such as 65536, 64KiB or 1MiB", text)
	}
	*s = Size(count) * unit
	return nil
}

func (s Size) String() string {
	if s > 0 && s%(1<<20) == 0 {
		return fmt.Sprintf("%dMiB", s>>20)
	}
	return strconv.Itoa(int(s))
}

// Type implements pflag.Value.
func (*Size) Type() string { return "size" }
