package wire

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestLabelsHaveOneSpelling(t *testing.T) {
	var got Labels
	if err := json.Unmarshal([]byte(`{" Line ":" north ","customer":"a\"b","empty":""}`), &got); err != nil {
		t.Fatal(err)
	}
	if text, _ := json.Marshal(got); string(text) != `{"customer":"a\"b","line":"north"}` {
		t.Errorf("got %s", text)
	}
	if got.Get("line") != "north" || got.Get("north") != "" {
		t.Errorf("Get confuses the keys and values of %v", got)
	}
}

func TestBadLabelsAreRefusedWithTheirCause(t *testing.T) {
	var many []Label
	for i := range MaxLabels + 1 {
		many = append(many, Label{fmt.Sprint(i), "x"})
	}
	for want, list := range map[string][]Label{
		"17 labels":     many,
		"given twice":   {{"a", "1"}, {"A", "2"}},
		"1 to 64 bytes": {{strings.Repeat("k", 65), "x"}},
		"at most 256":   {{"a", strings.Repeat("v", 257)}},
		"not UTF-8":     {{"a", "x\x00y"}},
		"equals sign":   {{"a=b", "x"}},
		"one line":      {{"a\nb", "x"}},
	} {
		if _, err := NewLabels(list...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
