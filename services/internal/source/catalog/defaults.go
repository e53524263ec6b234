package catalog

import (
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// implicitDefault returns what a NOT NULL column without a default is filled with.
func implicitDefault(c column) (text string, known bool) {
	switch {
	case isExact(c.Type):
		return new(big.Rat).FloatString(c.Scale), true
	case isString(c.Type):
		return fitString(c, "")
	case c.Type == change.Enum:
		return c.Labels[0], true
	case c.Type == change.Time:
		return "00:00:00" + fraction("", c.Scale), true
	case c.Type == change.DateTime, c.Type == change.Timestamp:
		return zeroDate + " 00:00:00" + fraction("", c.Scale), true
	}
	text, known = map[change.Type]string{
		change.Float: "0", change.Double: "0", change.Bit: "0", change.Year: "0000", change.Date: zeroDate, change.Set: "", change.JSON: "null",
		change.UUID: "00000000-0000-0000-0000-000000000000", change.INet4: "0.0.0.0", change.INet6: "::",
	}[c.Type]
	return text, known
}

// literalText returns the canonical text of a default that the server accepted.
func (r *rewrite) literalText(c column, l literal) (text string, known bool) {
	// What the server stores as text does not always come back as it was.
	reread := l.expression || isText(c.Type)
	switch {
	case l.kind == computed, l.kind == null, reread && (l.raw || !isASCII(l.text) || strings.ContainsAny(l.text, "'\\\x00")):
		return "", false
	case c.Type == change.Date, c.Type == change.Time, c.Type == change.DateTime, c.Type == change.Timestamp:
		return r.temporalText(c, l)
	case l.kind == now:
		return "", false
	case isString(c.Type):
		if text, known = r.stringText(c, l); known {
			return fitString(c, text)
		}
		return "", false
	case isLabelled(c.Type):
		if text, known = r.stringText(c, l); known && l.kind != number {
			return chooseLabels(c, text)
		}
		return "", false
	case c.Type == change.JSON:
		return l.text, l.kind == quoted && l.introducer != binaryCharset && slices.Contains([]string{"[]", "{}", "null"}, l.text)
	default:
		return r.numberText(c, l)
	}
}

var plainNumber = regexp.MustCompile(`\A(?:0|-?[1-9][0-9]{0,30})(?:\.[0-9]{1,30})?\z`)

func (r *rewrite) stringText(c column, l literal) (string, bool) {
	switch {
	case l.kind == number:
		return l.text, plainNumber.MatchString(l.text)
	case l.raw && !extendsASCII(c.Charset):
		return "", false // it may be padded at the front
	case l.introducer == "":
		return r.stored(l.label, c.Charset)
	case isASCII(l.text):
		return l.text, extendsASCII(l.introducer) && c.Charset != "swe7" && (l.introducer != binaryCharset || extendsASCII(c.Charset))
	case l.introducer == binaryCharset && l.raw:
		return r.stored(l.label, c.Charset)
	default:
		inUTF8 := strings.HasPrefix(l.introducer, "utf8") && strings.HasPrefix(r.session.ClientCharset, "utf8") && !l.raw && !r.session.Lossy
		return l.text, inUTF8 && c.Charset != binaryCharset && holds(l.introducer, l.text) && holds(c.Charset, l.text)
	}
}

func fitString(c column, text string) (string, bool) {
	if c.Type == change.Char && c.Charset != binaryCharset {
		text = strings.TrimRight(text, " ")
	}
	characters := utf8.RuneCountInString(text)
	if c.Type == change.Char && c.Charset == binaryCharset {
		text += strings.Repeat("\x00", max(0, c.Length-characters))
	}
	_, size := characterBytes(c.Charset)
	return text, holdsLength(c, characters, size)
}

// chooseLabels finds what a text means to an ENUM or a SET.
func chooseLabels(c column, text string) (string, bool) {
	wanted := []string{text}
	if c.Type == change.Set {
		if wanted = strings.Split(text, ","); text == "" || slices.Contains(c.Labels, "") {
			return "", text == ""
		}
	}
	chosen := make([]bool, len(c.Labels))
	for _, want := range wanted {
		at := slices.Index(c.Labels, want)
		if at < 0 || slices.ContainsFunc(c.Labels[:at], func(other string) bool { return isASCII(other+want) && mayCollateAlike(other, want) }) {
			return "", false
		}
		chosen[at] = true
	}
	var labels []string
	for i, label := range c.Labels {
		if chosen[i] {
			labels = append(labels, label)
		}
	}
	return strings.Join(labels, ","), true
}

func (r *rewrite) numberText(c column, l literal) (string, bool) {
	if l.raw {
		n := new(big.Int).SetBytes([]byte(l.text))
		numeric := isInteger(c.Type) && l.introducer == "" && n.IsInt64() && (l.kind == bits || !r.dialect.MariaDB)
		return n.String(), c.Type == change.Bit && n.BitLen() <= c.Length || numeric && inRange(c, new(big.Rat).SetInt(n))
	}
	value, ok := new(big.Rat), numberSyntax.MatchString(l.text) && extendsASCII(l.introducer)
	if ok {
		_, ok = value.SetString(l.text)
	}
	// A number with an exponent is a double, which rounds in its own way.
	approximate := strings.ContainsAny(l.text, "eE")
	const doubleDigits = 15
	switch {
	case !ok, len(l.text) > 65:
		return "", false
	case c.Type == change.Float, c.Type == change.Double:
		return floatText(c, l.text)
	case approximate && (!value.IsInt() || len(value.Num().String()) > doubleDigits):
		return "", false
	case isExact(c.Type):
		value.SetString(value.FloatString(c.Scale)) // halves go away from zero, as in MySQL
		return value.FloatString(c.Scale), inRange(c, value) && (!c.Unsigned || l.text[0] != '-')
	case c.Type == change.Bit:
		return value.Num().String(), l.kind == number && value.IsInt() && value.Sign() >= 0 && value.Num().BitLen() <= c.Length
	case c.Type == change.Year:
		if l.text == "0000" || l.kind == number && l.text == "0" {
			return "0000", c.Digits == nil
		}
		year, err := strconv.Atoi(l.text)
		return strconv.Itoa(year), err == nil && year >= 1901 && year <= 2155 && c.Digits == nil
	default:
		return "", false
	}
}

func inRange(c column, value *big.Rat) bool {
	whole := new(big.Int).Quo(value.Num(), value.Denom())
	switch {
	case c.Type == change.Decimal:
		return whole.Sign() == 0 || len(whole.Abs(whole).String()) <= wholeDigits(c)
	case c.Unsigned:
		return whole.BitLen() <= integerBits[c.Type]
	case whole.Sign() < 0:
		return whole.Not(whole).BitLen() < integerBits[c.Type]
	default:
		return whole.BitLen() < integerBits[c.Type]
	}
}

func floatText(c column, written string) (string, bool) {
	value, err := strconv.ParseFloat(written, 64)
	if len(c.Digits) == 2 {
		// These are the server's own steps, each rounded as a double.
		scale, whole := math.Pow10(c.Digits[1]), math.Floor(value)
		value = whole + math.RoundToEven((value-whole)*scale)/scale
		if math.Abs(value) >= math.Pow10(c.Digits[0]-c.Digits[1]) {
			return "", false
		}
	}
	var atWidth any = value
	if c.Type == change.Float {
		atWidth = float32(value)
	}
	text, tooLarge := json.Marshal(atWidth)
	negative := written[0] == '-'
	return string(text), err == nil && tooLarge == nil && (!negative || !c.Unsigned && strings.Trim(string(text), "-0") != "")
}
