// For a Leonardo. After a second, it does what the core does when an upload begins, with PB1 on.
#include <Cqctl.h>
#include <avr/wdt.h>

const CqctlAction ACTIONS[] = {{"drive", 0}};

Cqctl cqctl(Serial1, ACTIONS, [](CqctlLine &) {}, [](const float *) {});

int main() {  // the core's would wait for USB
  init();
  cqctl.begin();
  while (millis() < 1000) cqctl.poll();
  PORTB |= 2;
  wdt_enable(WDTO_120MS);
  for (;;) cqctl.poll();
}
