// A sketch that keeps the watchdog to itself, and lets it fire. Its output is on until then.
#include <Cqctl.h>
#include <avr/wdt.h>

const CqctlAction ACTIONS[] = {{"drive", 0}};

Cqctl cqctl(Serial, ACTIONS, [](CqctlLine &) {}, [](const float *) {});

void setup() {
  cqctl.begin(false);
  delay(50);
  digitalWrite(9, HIGH);
  wdt_enable(WDTO_250MS);
}

void loop() { cqctl.poll(); }
