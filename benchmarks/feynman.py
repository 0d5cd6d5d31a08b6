"""Recover 25 equations of the Feynman Lectures on Physics."""

# The lecture's number: the equation, and the ranges that are not 1 to 5.
EQUATIONS: dict[str, tuple[str, dict[str, tuple[float, float]]]] = {
    "I.6.2": ("exp(-(theta/sigma)**2/2)/(sqrt(2*pi)*sigma)", {"theta": (1, 3), "sigma": (1, 3)}),
    "I.6.2b": ("exp(-((a - b)/s)**2/2)/(sqrt(2*pi)*s)", {"a": (1, 3), "b": (1, 3), "s": (1, 3)}),
    "I.8.14": ("sqrt((x2 - x1)**2 + (y2 - y1)**2)", {}),
    "I.10.7": ("m/sqrt(1 - v**2/c**2)", {"v": (1, 2), "c": (3, 10)}),
    "I.12.1": ("mu*n", {}),
    "I.12.2": ("q1*q2/(4*pi*epsilon*r**2)", {}),
    "I.13.4": ("m*(u**2 + v**2 + w**2)/2", {}),
    "I.15.3x": (
        "(x - u*t)/sqrt(1 - u**2/c**2)",
        {"x": (5, 10), "u": (1, 2), "c": (3, 20), "t": (1, 2)},
    ),
    "I.16.6": ("(u + v)/(1 + u*v/c**2)", {}),
    "I.18.4": ("(m1*r1 + m2*r2)/(m1 + m2)", {}),
    "I.18.12": ("r*f*sin(theta)", {"theta": (0, 5)}),
    "I.24.6": ("m*(omega**2 + omega0**2)*x**2/4", {}),
    "I.26.2": ("asin(n*sin(theta))", {"n": (0, 1)}),
    "I.27.6": ("1/(1/d1 + n/d2)", {}),
    "I.29.16": ("sqrt(x1**2 + x2**2 - 2*x1*x2*cos(theta1 - theta2))", {}),
    "I.30.3": ("i0*sin(n*theta/2)**2/sin(theta/2)**2", {}),
    "I.34.1": ("omega/(1 - v/c)", {"v": (1, 2), "c": (3, 10)}),
    "I.37.4": ("i1 + i2 + 2*sqrt(i1*i2)*cos(delta)", {}),
    "I.39.11": ("p*v/(gamma - 1)", {"gamma": (2, 5)}),
    "I.47.23": ("sqrt(gamma*p/rho)", {}),
    "I.50.26": ("x*(cos(w*t) + a*cos(w*t)**2)", dict.fromkeys("xwta", (1, 3))),
    "II.11.27": (
        "n*a*epsilon*f/(1 - n*a/3)",
        {"n": (0, 1), "a": (0, 1), "epsilon": (1, 2), "f": (1, 2)},
    ),
    "II.24.17": ("sqrt(omega**2/c**2 - pi**2/d**2)", {"omega": (4, 6), "c": (1, 2), "d": (2, 4)}),
    "III.4.32": ("1/(exp(h*omega/(2*pi*k*t)) - 1)", {}),
    "III.15.12": ("2*u*(1 - cos(k*d))", {}),
}
