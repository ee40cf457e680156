package config

import (
	"reflect"
	"testing"

	"example.com/rollcall/broker"
)

func TestEveryLimitOfTheBrokerHasItsSetting(t *testing.T) {
	if got, want := ForBroker(Default()), broker.DefaultLimits(); got != want {
		t.Errorf("defaultLimits and ForBroker give\n%+v\nthe broker's defaults are\n%+v", got, want)
	}
	for field := range reflect.TypeFor[broker.Limits]().Fields() {
		var cfg Config
		setting := reflect.ValueOf(&cfg.Limits).Elem().FieldByName(field.Name)
		setting.Set(reflect.ValueOf(7).Convert(field.Type))
		if got := reflect.ValueOf(ForBroker(cfg)).FieldByName(field.Name); !got.Equal(setting) {
			t.Errorf("ForBroker does not pass on %s", field.Name)
		}
	}
}
