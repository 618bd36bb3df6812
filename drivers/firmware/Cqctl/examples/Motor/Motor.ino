// A DC motor on an H-bridge, with a potentiometer on its shaft. It goes with `cqctl init firmware`.
#include <Cqctl.h>

const int POTENTIOMETER = A0;
const int PWM = 9;
const int DIRECTION = 8;

const CqctlAction ACTIONS[] = {{"drive", 0}};  // -1 to 1; 0 is safe

void measure(CqctlLine &sample) { sample.field("position", analogRead(POTENTIOMETER) / 1023.0); }

void apply(const float *values) {
  float drive = constrain(values[0], -1, 1);
  digitalWrite(DIRECTION, drive < 0);
  analogWrite(PWM, 255 * fabs(drive));
}

Cqctl cqctl(Serial, ACTIONS, measure, apply);

void setup() {
  pinMode(PWM, OUTPUT);
  pinMode(DIRECTION, OUTPUT);
  Serial.begin(115200);
  cqctl.begin();
}

void loop() { cqctl.poll(); }
